package files

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxTextBytes = 64 << 20

// ReadText returns the file as UTF-8, whatever byte order mark it has.
func ReadText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxTextBytes+1))
	if err == nil && len(text) > maxTextBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxTextBytes>>20)
	}
	return text, err
}
