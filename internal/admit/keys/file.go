package keys

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"waitscope/internal/app/files"
)

// FileName is the key file in the data folder.
const FileName = "keys.json"

// ErrUnknownName is returned for a name that the key file does not have.
var ErrUnknownName = errors.New("there is no key of that name")

type keyFile struct {
	Version int     `json:"version"`
	Keys    []Entry `json:"keys"`
}

// List returns the keys in the folder's key file, with their labels. It has none if it does not exist.
func List(dir string) ([]Entry, error) {
	entries, err := readKeys(dir)
	if err != nil {
		return nil, err
	}
	labels, err := ReadLabels(dir)
	if err != nil {
		return nil, err
	}
	for i := range entries {
		entries[i].Labels = labels[entries[i].Name].With(entries[i].Labels)
	}
	return entries, nil
}

// readKeys leaves the labels' file alone, since serving must not depend on it.
func readKeys(dir string) ([]Entry, error) {
	path := filepath.Join(dir, FileName)
	var file keyFile
	if err := readStored(path, &file); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for i := range file.Keys {
		if err := file.Keys[i].Normalize(); err != nil {
			return nil, fmt.Errorf("%s %w: key %d: %w", path, errBroken, i+1, err)
		}
	}
	if _, err := Distinct(file.Keys); err != nil {
		return nil, fmt.Errorf("%s %w: %w", path, errBroken, err)
	}
	return joinPrevious(file.Keys), nil
}

// Add stores a key, whose Hash must be set.
func Add(dir string, entry Entry) error { return AddDelivered(dir, entry, nil) }

// AddDelivered is Add, but it calls deliver once the key is known to be acceptable, and stores nothing
// if that fails. So no key exists whose secret nobody has.
func AddDelivered(dir string, entry Entry, deliver func() error) error {
	entry.Created = time.Now().UTC().Truncate(time.Second)
	if err := entry.Normalize(); err != nil {
		return err
	}
	if previousName.MatchString(entry.Name) {
		return errors.New("that name is kept for the previous secret of a rotated key")
	}
	return edit(dir, func(entries []Entry) ([]Entry, error) { return append(entries, entry), nil }, deliver)
}

// Change applies change to the key of that name, in any letter case.
func Change(dir, name string, change func(*Entry)) error {
	return editNamed(dir, name, func(entries []Entry, i int) ([]Entry, error) {
		change(&entries[i])
		return entries, entries[i].Normalize()
	}, nil)
}

// Revoke removes the key of that name, in any letter case.
func Revoke(dir, name string) error {
	return editNamed(dir, name, func(entries []Entry, i int) ([]Entry, error) {
		return slices.Delete(entries, i, i+1), nil
	}, nil)
}

func editNamed(dir, name string, change func(entries []Entry, i int) ([]Entry, error), deliver func() error) error {
	return edit(dir, func(entries []Entry) ([]Entry, error) {
		i := slices.IndexFunc(entries, func(e Entry) bool { return strings.EqualFold(e.Name, strings.TrimSpace(name)) })
		if i < 0 {
			return nil, ErrUnknownName
		}
		return change(entries, i)
	}, deliver)
}

// edit leaves a file that it cannot read as it is.
func edit(dir string, change func([]Entry) ([]Entry, error), deliver func() error) error {
	path := filepath.Join(dir, FileName)
	return files.Locked(path, func() error {
		entries, err := List(dir)
		if err != nil {
			return err
		}
		if entries, err = change(entries); err != nil {
			return err
		}
		stored := asStored(entries)
		if _, err := Distinct(stored); err != nil {
			return err
		}
		if deliver != nil {
			if err := deliver(); err != nil {
				return err
			}
		}
		if err := storeLabels(dir, entries); err != nil {
			return err
		}
		return writeStored(path, keyFile{formatVersion, stored})
	})
}
