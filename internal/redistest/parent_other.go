//go:build !linux

package redistest

import "os/exec"

// dieWithParent has no portable form: only the test's cleanup ends the server.
func dieWithParent(*exec.Cmd) {}
