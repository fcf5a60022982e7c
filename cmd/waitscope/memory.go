package main

import (
	"os"
	"runtime/debug"
)

// ballast counts as live memory, so that a small heap is not collected all the time. It is never
// touched, and so takes none.
var ballast []byte //nolint:unused // its size is its use

// paceCollector lets garbage grow to a quarter of the live memory, where Go's default lets it double
// the bodies held at the gate.
func paceCollector() {
	if os.Getenv("GOGC") == "" {
		ballast = make([]byte, 24<<20)
		debug.SetGCPercent(25)
	}
}
