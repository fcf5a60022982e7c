package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Part returns the path of a program that e2e/install.sh installs, such as "promtool".
// A missing part skips a test, but fails it when CI is set.
func Part(t T, name string) string {
	t.Helper()
	return PartFile(t, "bin/"+name)
}

// PartFile is Part for any path in the parts folder, such as "models/tiny.gguf".
func PartFile(t T, name string) string {
	t.Helper()
	parts := os.Getenv("WAITSCOPE_PARTS")
	if parts == "" {
		cache, err := os.UserCacheDir()
		Must(t, err)
		parts = filepath.Join(cache, "waitscope", "parts")
	}
	path := filepath.Join(parts, name)
	if _, err := os.Stat(path); err != nil {
		giveUp := t.Skipf
		if os.Getenv("CI") != "" {
			giveUp = t.Fatalf
		}
		giveUp("%s is missing: run e2e/install.sh, or set WAITSCOPE_PARTS", path)
	}
	return path
}

// Root returns the repository's top folder.
func Root(t T) string {
	t.Helper()
	root, err := findRoot()
	Must(t, err)
	return root
}

var findRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "waitscope").Output()
	if err != nil {
		return "", fmt.Errorf("find the repository (run this inside its e2e folder): %w", err)
	}
	return strings.TrimSpace(string(out)), nil
})

// Binary returns the waitscope program: $WAITSCOPE_BINARY, or else one built from this checkout,
// with the race detector for a test and as it is released for a command.
func Binary(t T) string {
	t.Helper()
	if binary := os.Getenv("WAITSCOPE_BINARY"); binary != "" {
		return binary
	}
	binary, err := build()
	Must(t, err)
	return binary
}

// build writes to a fixed path, since the Go tool does not link again what is up to date.
var build = sync.OnceValues(func() (string, error) {
	root, err := findRoot()
	if err != nil {
		return "", err
	}
	name, race, cgo := "waitscope", "-race=false", "CGO_ENABLED=0"
	if testing.Testing() {
		name, race, cgo = "waitscope-race", "-race", "CGO_ENABLED=1"
	}
	binary := filepath.Join(root, ".parts", name)
	cmd := exec.Command("go", "build", "-C", root, race, "-o", binary, "./cmd/waitscope")
	cmd.Env = append(os.Environ(), cgo)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build waitscope: %w\n%s", err, out)
	}
	return binary, nil
})

// WriteFile puts text in a new temporary folder, and returns the file's path.
func WriteFile(t T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
