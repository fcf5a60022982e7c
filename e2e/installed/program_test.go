// Package installed_test tests waitscope as users install it. .ci/package installs it and runs these.
package installed_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"waitscope/e2e/internal/rig"
)

const chat = `{"model":"tiny","messages":[{"role":"user","content":"the queue"}],"max_tokens":8,"stream":true}`

// TestProgram runs the program away from the checkout, with nothing in its environment.
func TestProgram(t *testing.T) {
	program := rig.Binary(t)
	if version := rig.Output(t, rig.Command{Path: program, Args: []string{"version"}}); !strings.Contains(version, "waitscope") {
		t.Errorf("the version is %q", version)
	}
	if demo := rig.Output(t, rig.Command{Path: program, Args: []string{"demo", "--duration", "3s"}}); !strings.Contains(demo, "queue") {
		t.Errorf("the demo printed no breakdown:\n%s", demo)
	}

	p := rig.StartProxy(t, rig.ProxyOptions{Server: rig.StartLlama(t, rig.ServerOptions{})})
	if record := p.Record(checkChat(t, p.URL, rig.ClientKey)); record.TTFTMs == nil || record.QueueMs == nil {
		t.Errorf("the request was not measured: %+v", record)
	}
	if page := rig.Get(t, p.AdminURL+"/", ""); page.Status != 200 || !strings.Contains(page.Body, "<script") {
		t.Errorf("the dashboard: %d %.200s", page.Status, page.Body)
	}
}

// checkChat streams a reply, and returns the id of its Record.
func checkChat(t *testing.T, base, key string) string {
	t.Helper()
	reply := rig.Post(t, base+"/v1/chat/completions", key, chat)
	if reply.Status != 200 || strings.Count(reply.Body, `"content":" `) != 8 || !strings.HasSuffix(reply.Body, "data: [DONE]\n\n") {
		t.Fatalf("want 8 tokens, got %d %s", reply.Status, reply.Body)
	}
	return reply.ID()
}

func needPackaged(t *testing.T) {
	if os.Getenv("WAITSCOPE_PACKAGED") == "" {
		t.Skip("needs root and the installed .deb: run .ci/package")
	}
}

// valuesAfter returns the rest of each of a file's lines that start with prefix; there must be one.
func valuesAfter(t *testing.T, prefix string, path ...string) (values []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	rig.Must(t, err)
	for line := range strings.Lines(string(text)) {
		if value, found := strings.CutPrefix(line, prefix); found {
			values = append(values, strings.TrimSpace(value))
		}
	}
	if values == nil {
		t.Fatalf("no line of %s starts with %q", filepath.Join(path...), prefix)
	}
	return values
}
