//go:build unix

package files

import (
	"os"
	"syscall"
)

// giveToOwnerOf keeps a file that root makes, as under sudo, readable by the service.
func giveToOwnerOf(dir, path string) error {
	info, err := os.Stat(dir)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	if owner.Uid == 0 {
		return nil
	}
	return os.Lchown(path, int(owner.Uid), int(owner.Gid))
}
