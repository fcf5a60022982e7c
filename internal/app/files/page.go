package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// CheckOwnPage refuses a path that holds anything but a page which the command's --html wrote.
func CheckOwnPage(path, command string) error {
	const titleWithin = 1024
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, titleWithin))
	if err != nil {
		return err
	}
	ours := bytes.HasPrefix(head, []byte("<!doctype html>")) && bytes.Contains(head, []byte("\n<title>waitscope "+command+": "))
	if len(head) > 0 && !ours {
		return fmt.Errorf("will not replace %s, which is not a page made by %s --html; name another file, or delete it", path, command)
	}
	return nil
}
