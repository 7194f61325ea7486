//go:build !unix

package main

import "os"

// stopSignal is nil where a process can't be frozen, and the drill then uses the embedded Redis.
var stopSignal os.Signal
