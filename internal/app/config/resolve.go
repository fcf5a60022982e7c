package config

import (
	"fmt"
	"os"
	"strings"
)

// Default returns the settings that apply when none is given.
func Default() Config {
	var c Config
	for _, s := range settingsOf(&c) {
		if text, ok := s.tag.Lookup("default"); ok {
			if err := s.set(text); err != nil {
				panic(err) // a mistake in a tag
			}
		}
	}
	return c
}

// Resolve completes c, which holds the defaults and the flags. A setting whose flag was not given
// takes its variable, or else its value in the file, if one is named. Then all are checked, and an
// error says where the value came from.
func (c *Config) Resolve(file string, flagGiven func(flag string) bool) error {
	fromFile, origins, err := readFile(file)
	if err != nil {
		return err
	}
	filed := settingsOf(&fromFile)
	for i, s := range settingsOf(c) {
		text := strings.TrimSpace(os.Getenv(s.variable()))
		switch {
		case flagGiven(s.flag()):
			origins[s.name] = "--" + s.flag()
		case text != "" && !s.isTable():
			origins[s.name] = s.variable()
			if err := s.set(text); err != nil {
				return fmt.Errorf("%s: %w", s.variable(), err)
			}
		case origins[s.name] != "":
			s.value.Set(filed[i].value)
		default:
			origins[s.name] = "--" + s.flag()
		}
	}
	if name, err := c.check(); err != nil {
		return fmt.Errorf("%s: %w", origins[name], err)
	}
	return nil
}

// File returns the defaults with the file's values over them, for commands that need only its
// data folder or its keys. An empty path is no file.
func File(path string) (Config, error) {
	c, _, err := readFile(path)
	return c, err
}
