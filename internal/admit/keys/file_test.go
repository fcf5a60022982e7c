package keys

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFormat1OpensWhole(t *testing.T) {
	entries, err := List("testdata/v1")
	must(t, err)
	want := Entry{
		Name: "batch", Hash: Hash("example"), Role: "client", Priority: -1, RequestsPerMinute: 60, TokensPerDay: 2_000_000, MaxConcurrent: 4,
		Created: time.Date(2026, 12, 25, 17, 0, 0, 0, time.UTC), Expires: time.Date(2126, 1, 31, 0, 0, 0, 0, time.UTC),
	}
	if len(entries) != 1 || !reflect.DeepEqual(entries[0], want) {
		t.Errorf("got %+v", entries)
	}
	usage, err := ReadUsage("testdata/v1")
	must(t, err)
	if want := (Usage{"2026-12-25", 3, 120, 20, time.Date(2026, 12, 25, 17, 30, 0, 0, time.UTC)}); usage["batch"] != want {
		t.Errorf("got %+v", usage)
	}
}

func TestAFileThatAnEditorSavedIsTheSame(t *testing.T) {
	clean, err := os.ReadFile("testdata/v1/keys.json")
	must(t, err)
	dir := t.TempDir()
	saved := "\xef\xbb\xbf" + strings.NewReplacer("\n", "\r\n", "client", "Client", "sha256:", "SHA256:").Replace(string(clean))
	must(t, os.WriteFile(filepath.Join(dir, FileName), []byte(saved), 0o600))
	got, err := List(dir)
	must(t, err)
	if want, _ := List("testdata/v1"); !reflect.DeepEqual(got[0], want[0]) {
		t.Errorf("got %+v", got)
	}
}

func TestAFileThatCannotBeReadIsLeftAlone(t *testing.T) {
	for content, want := range map[string]string{
		``:                        "is broken",
		`{"keys":[]}`:             `no "version"`,
		`{"version":2,"other":1}`: "upgrade",
		`{"version":1,"keys":[{"name":"a","hash":"ws-secret"}]}`: "key 1: a hash is sha256:",
		`{"version":1,"keys":[{"tokens_a_day":1}]}`:              "tokens_a_day",
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, FileName)
		must(t, os.WriteFile(path, []byte(content), 0o600))
		err := Add(dir, Entry{Name: "new", Hash: Hash("new")})
		after, _ := os.ReadFile(path)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "ws-secret") || string(after) != content {
			t.Errorf("%s: got %v, and the file is now %s", content, err, after)
		}
	}
}

func TestEditsSideBySideLoseNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "folder")
	var editors sync.WaitGroup
	for i := range 8 {
		editors.Go(func() {
			if err := Add(dir, Entry{Name: fmt.Sprint("key", i), Hash: Hash(NewSecret())}); err != nil {
				t.Error(err)
			}
		})
	}
	editors.Wait()
	must(t, Revoke(dir, "KEY3"))
	if err := Revoke(dir, "key3"); !errors.Is(err, ErrUnknownName) {
		t.Errorf("revoking twice: %v", err)
	}
	for _, bad := range []Entry{{Name: "Key0"}, {Name: " "}, {Name: "a\x1b[2J"}, {Name: "a", Role: "root"}, {Name: "a", TokensPerDay: -1}} {
		if bad.Hash = Hash(NewSecret()); Add(dir, bad) == nil {
			t.Errorf("%+v was taken", bad)
		}
	}
	if entries, err := List(dir); len(entries) != 7 {
		t.Errorf("got %d keys and %v, want 7", len(entries), err)
	}
	if info, _ := os.Stat(filepath.Join(dir, FileName)); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file's mode is %v", info.Mode())
	}
}
