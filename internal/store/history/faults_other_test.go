//go:build !unix

package history

func withFullDisk(func()) { panic("a full disk is simulated on Unix only") }
