package formats

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const release = "testdata/98a1bd9"

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// stored returns one of the release's files, unpacked.
func stored(name string) []byte {
	content := must(os.ReadFile(filepath.Join(release, name)))
	if strings.HasSuffix(name, ".gz") {
		return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(content)))))
	}
	return content
}

// dataDir returns a new folder with copies of these files.
func dataDir(t *testing.T, names ...string) string {
	dir := t.TempDir()
	for _, name := range names {
		check(os.WriteFile(filepath.Join(dir, strings.TrimSuffix(name, ".gz")), stored(name), 0o600))
	}
	return dir
}

// requireContent fails unless got, as JSON, has every value of want. It may have more fields.
func requireContent(t *testing.T, what string, want []byte, got any) {
	t.Helper()
	var wanted, found any
	check(json.Unmarshal(want, &wanted))
	check(json.Unmarshal(must(json.Marshal(got)), &found))
	if err := compare(what, wanted, found); err != nil {
		t.Fatal(err)
	}
}

func compare(path string, want, got any) error {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name, value := range want {
			if err := compare(path+"."+name, value, fields[name]); err != nil {
				return err
			}
		}
	case []any:
		items, _ := got.([]any)
		if len(items) != len(want) {
			return fmt.Errorf("%s has %d items, and had %d", path, len(items), len(want))
		}
		for i, value := range want {
			if err := compare(fmt.Sprintf("%s[%d]", path, i), value, items[i]); err != nil {
				return err
			}
		}
	default:
		if want != got {
			return fmt.Errorf("%s is %v, and was %v", path, got, want)
		}
	}
	return nil
}
