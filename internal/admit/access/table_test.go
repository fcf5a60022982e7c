package access

import (
	"os"
	"strings"
	"testing"
)

func TestTheManualHasEveryRowUnderItsRoleAndMethod(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/keys.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range Builtin() {
		listed := false
		for line := range strings.Lines(string(manual)) {
			listed = listed || strings.HasPrefix(line, "| `"+string(row.Role)+"` | "+row.Method+" |") && strings.Contains(line, "`"+row.Pattern+"`")
		}
		if !listed {
			t.Errorf("docs/keys.md lacks %s %s for %s", row.Method, row.Pattern, row.Role)
		}
	}
}

func TestAnAddedRowLeavesARouteMeasured(t *testing.T) {
	added, err := NewRow("post", "/predictions/*", "admin")
	if err != nil {
		t.Fatal(err)
	}
	const path = "/predictions/bert/2/"
	if row := NewTable([]Row{added}).Find("POST", path); row.Role != Admin || row.Endpoint == nil || row.Model(path) != "bert" {
		t.Errorf("got %+v", row)
	}
}

func FuzzAMatchedPathIsPlain(f *testing.F) {
	f.Add("/v1/models/../..//_app/./a/%2e")
	table := NewTable(nil)
	f.Fuzz(func(t *testing.T, decoded string) {
		path := CleanPath(decoded)
		if CleanPath(path) != path {
			t.Errorf("%q changes when it is cleaned again", path)
		}
		if row := table.Find("GET", path); row.Role != Admin && (strings.ContainsAny(path, "\\;%?#\x00") || strings.Contains(path+"/", "/../") || strings.Contains(path, "//")) {
			t.Errorf("%q matches %s", path, row.Pattern)
		}
	})
}
