package files

import (
	"path/filepath"
	"testing"
)

func TestTheServicesFolderComesFirst(t *testing.T) {
	service, state := t.TempDir(), t.TempDir()
	t.Setenv("XDG_STATE_HOME", state)
	for candidate, want := range map[string]string{service: service, filepath.Join(service, "absent"): filepath.Join(state, "waitscope")} {
		if got, err := choose(candidate); got != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}
