package access

import (
	"os"
	"regexp"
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

func TestEveryRouteInTheManualIsARow(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/keys.md")
	if err != nil {
		t.Fatal(err)
	}
	listed, rows := 0, regexp.MustCompile("(?m)^\\| `(public|client)` \\| (\\w+) \\|(.*)")
	for _, line := range rows.FindAllStringSubmatch(string(manual), -1) {
		for _, path := range regexp.MustCompile("`(.*?)`").FindAllStringSubmatch(line[3], -1) {
			listed++
			row := NewTable(nil).Find(line[2], path[1])
			runsModel := !strings.Contains(line[3], "Not inference") && !strings.Contains(line[3], "web page") &&
				strings.Contains(line[3], ":")
			if string(row.Role) != line[1] || row.Pattern != path[1] || (row.Endpoint != nil) != runsModel {
				t.Errorf("%s %s is listed for %s, and its row is %+v", line[2], path[1], line[1], row)
			}
		}
	}
	if listed != len(Builtin()) {
		t.Errorf("the manual lists %d of %d routes", listed, len(Builtin()))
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
