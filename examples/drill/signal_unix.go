//go:build unix

package main

import (
	"os"
	"syscall"
)

var stopSignal os.Signal = syscall.SIGSTOP
