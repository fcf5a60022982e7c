package doctor

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"waitscope/internal/server/localproc"
	"waitscope/scrape"
)

func TestExposure(t *testing.T) {
	for _, test := range []struct {
		listening string
		local     bool
		want      Result
	}{
		{"127.0.0.1:80 [::1]:80", true, OK},
		{"0.0.0.0:80", true, Warn},
		{"127.0.0.1:80 [::]:80", true, Warn},
		{"", true, Skipped},
		{"", false, Warn},
	} {
		var listeners []localproc.Listener
		for address := range strings.FieldsSeq(test.listening) {
			listeners = append(listeners, localproc.Listener{Address: netip.MustParseAddrPort(address)})
		}
		if got := judgeExposure(listeners, test.local, scrape.KindOllama); got.Result != test.want {
			t.Errorf("%q: %+v", test.listening, got)
		}
	}
}

func TestTheDataFolderIsTriedAndLeftAsItWas(t *testing.T) {
	dir := t.TempDir()
	if got := checkFolder(Options{DataDir: filepath.Join(dir, "a", "b")}); got.Result != OK || !strings.Contains(got.Detail, "will be made") {
		t.Errorf("got %+v", got)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left %v", left)
	}
	file := filepath.Join(dir, "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if got := checkFolder(Options{DataDir: file}); got.Result != Fail || !strings.Contains(got.Detail, "--data-dir") {
		t.Errorf("got %+v", got)
	}
}
