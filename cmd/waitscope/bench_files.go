package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"waitscope/internal/human"
	"waitscope/internal/tools/bench"
)

// checkFiles finds, before a long run, whatever would lose its result. It returns the baseline, if any.
func (c *benchCommand) checkFiles(workload *bench.Workload) (*bench.Result, error) {
	if sameFile(c.HTML, c.Save) || sameFile(c.HTML, c.Compare) || sameFile(c.HTML, c.Prompts) {
		return nil, errors.New("--html needs a file of its own")
	}
	for _, path := range []string{c.Save, c.HTML} {
		if err := checkWritable(path); err != nil {
			return nil, err
		}
	}
	if c.Save != "" {
		if err := bench.CheckReplaceable(c.Save); err != nil {
			return nil, fmt.Errorf("--save: %w", err)
		}
	}
	if c.HTML != "" {
		if err := bench.CheckPageReplaceable(c.HTML); err != nil {
			return nil, fmt.Errorf("--html: %w", err)
		}
	}
	if c.Compare == "" {
		return nil, nil
	}
	baseline, err := bench.OpenBaseline(c.Compare)
	if err != nil {
		return nil, fmt.Errorf("--compare: %w", err)
	}
	return baseline, workload.Comparable(baseline)
}

// writeFile replaces a file whole or not at all. An empty path means that none was asked for.
func (a *app) writeFile(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	draft := draftOf(path)
	defer os.Remove(draft)
	if err := os.WriteFile(draft, content.Bytes(), 0o644); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	fmt.Fprintf(a.stderr, "wrote %s\n", human.Plain(path))
	return nil
}

func draftOf(path string) string { return fmt.Sprintf("%s.%d.tmp", path, os.Getpid()) }

func checkWritable(path string) error {
	if path == "" {
		return nil
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("cannot write %s: it is not an ordinary file", path)
	}
	if err := os.WriteFile(draftOf(path), nil, 0o600); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	return os.Remove(draftOf(path))
}

func sameFile(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return filepath.Clean(a) == filepath.Clean(b) || os.SameFile(first, second)
}
