// Package files finds the data folder, replaces the files in it safely, and reads those that people edit.
package files

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// ServiceDataDir is the data folder of the packaged service.
const ServiceDataDir = "/var/lib/waitscope"

// DataDir returns the packaged service's folder where this user can open it, and otherwise the
// user's state folder. It creates nothing.
func DataDir() (string, error) { return choose(ServiceDataDir) }

func choose(service string) (string, error) {
	if folder, err := os.Open(service); err == nil {
		return service, folder.Close()
	}
	state, err := userState()
	if err != nil {
		return "", fmt.Errorf("no folder for keys and history: %w; name one with --data-dir", err)
	}
	return filepath.Join(state, "waitscope"), nil
}

func userState() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return state, nil
	}
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%, which does not roam
	case "darwin":
		return os.UserConfigDir()
	}
	home, err := os.UserHomeDir()
	return filepath.Join(cmp.Or(home, "."), ".local", "state"), err
}
