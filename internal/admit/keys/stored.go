package keys

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"waitscope/internal/app/files"
)

// formatVersion is that of both files. A later release reads this one.
const formatVersion = 1

var errBroken = errors.New("is broken")

// readStored decodes a versioned JSON file. A misspelt limit must not pass for no limit, so unknown
// fields are errors.
func readStored(path string, into any) error {
	content, err := files.ReadText(path)
	if errors.Is(err, syscall.ENOTDIR) { // there can be no such file
		return fs.ErrNotExist
	} else if err != nil {
		return err
	}
	var head struct{ Version int }
	err = json.Unmarshal(content, &head)
	switch {
	case err != nil:
	case head.Version > formatVersion:
		return fmt.Errorf("%s has format %d, from a later waitscope; upgrade this one", path, head.Version)
	case head.Version < 1:
		err = errors.New(`it has no "version"`)
	default:
		decoder := json.NewDecoder(bytes.NewReader(content))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(into)
	}
	if err != nil {
		return fmt.Errorf("%s %w: %w", path, errBroken, err)
	}
	return nil
}

func writeStored(path string, value any) error {
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return files.Replace(path, append(content, '\n'))
}
