package redistest

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers a test process that crashes or times out, and so runs no cleanup.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
