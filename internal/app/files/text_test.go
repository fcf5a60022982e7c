package files

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadGivesUTF8(t *testing.T) {
	for name, saved := range map[string]string{
		"plain":     "né",
		"UTF-8 BOM": "\xef\xbb\xbfné",
		"UTF-16LE":  "\xff\xfen\x00\xe9\x00",
		"UTF-16BE":  "\xfe\xff\x00n\x00\xe9",
	} {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if text, err := ReadText(path); string(text) != "né" || err != nil {
			t.Errorf("%s: got %q, %v", name, text, err)
		}
	}
}

func TestReadRefusesAFileOverTheLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(path, maxTextBytes+1); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadText(path); err == nil || !strings.Contains(err.Error(), "larger than 64 MiB") {
		t.Errorf("got %v", err)
	}
}
