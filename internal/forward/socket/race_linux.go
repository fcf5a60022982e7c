//go:build race

package socket

import "syscall"

// The race detector learns that a write came before a read only from these two.
var read, write = syscall.Read, syscall.Write
