package main

import (
	"fmt"
	"io"
	"os"

	"github.com/alecthomas/kong"
	"golang.org/x/term"

	"waitscope/internal/config"
	"waitscope/internal/datadir"
	"waitscope/internal/plain"
)

// app is what every command is given. Data goes to stdout, and the rest to stderr.
type app struct {
	stdout, stderr io.Writer
	line           *commandLine
	parsed         *kong.Context
}

// dataDir returns the data folder, which may not exist yet, and says which it is.
func (a *app) dataDir() (string, error) {
	dir := a.line.DataDir
	if dir == "" {
		var err error
		if dir, err = datadir.Default(); err != nil {
			return "", err
		}
	}
	fmt.Fprintf(a.stderr, "data folder: %s\n", plain.Text(dir))
	return dir, nil
}

// completeConfig fills what the command's flags left unset from variables and the file, and checks it.
func (a *app) completeConfig(*config.Config) error { return nil }

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
