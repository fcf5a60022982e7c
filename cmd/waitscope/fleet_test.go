package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"waitscope/internal/tools/sim"
)

func wantMatch(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no %s in:\n%s", pattern, text)
		}
	}
}

// fleetFlags returns --upstreams, given twice, for two simulated servers with a model each.
func fleetFlags(t *testing.T) (flags []string) {
	for name, model := range map[string]string{"a": "small", "b": "large"} {
		server := httptest.NewServer(sim.New(sim.Options{
			Key: "server-key", Model: model, Slots: 2, ContextSize: 1 << 20, TokenInterval: time.Millisecond,
		}))
		t.Cleanup(server.Close)
		flags = append(flags, "--upstreams", name+"="+server.URL)
	}
	return flags
}

func (s *served) stream(t *testing.T, key, model string, tokens int) *http.Response {
	t.Helper()
	body := fmt.Sprintf(`{"model":%q,"stream":true,"max_tokens":%d,"messages":[{"role":"user","content":"hi"}]}`, model, tokens)
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"/v1/chat/completions", strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

func (s *served) askFor(t *testing.T, key, model string) int {
	t.Helper()
	response := s.stream(t, key, model, 3)
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

func TestCommandsTellServersApart(t *testing.T) {
	t.Setenv("WAITSCOPE_API_KEY", "client-key")
	t.Setenv("WAITSCOPE_ADMIN_KEY", "admin-key")
	dir, flags := t.TempDir(), fleetFlags(t)
	s := serve(t, dir, flags...)
	s.askFor(t, "client-key", "small")
	s.askFor(t, "client-key", "large")
	s.askFor(t, "admin-key", "large")

	for _, base := range []string{s.adminURL, s.url} {
		until(t, "the status has both", func() bool {
			out, _ := command(t, 0, "status", "--base", base)
			return strings.Contains(out, "3 (proxy)") && len(regexp.MustCompile(`llamacpp +up +active +0 +2 `).FindAllString(out, -1)) == 2
		})
	}
	out, _ := command(t, 0, "status", "--base", s.adminURL, "--upstream", "B")
	wantMatch(t, out, `model_name +large`, `total_requests +2 `)
	if out, _ := command(t, 0, "status", "--base", s.url, "--json"); strings.Contains(out, `"url"`) {
		t.Errorf("a client is told the servers' addresses: %s", out)
	}
	out, _ = command(t, 0, append([]string{"doctor", "--data-dir", dir}, flags...)...)
	wantMatch(t, out, `ok +a: models +small`, `ok +b: key +the server accepts it`)
	if _, told := command(t, 0, "status", "--base", s.adminURL, "--upstream", "a", "--upstream", "b"); !strings.HasSuffix(told, "only the last counts\n") {
		t.Errorf("status warned: %s", told)
	}
	s.stop()
	if told := s.stderr.String(); strings.Contains(told, "--upstreams is given more than once") {
		t.Errorf("a flag that adds up was warned of: %s", told)
	}

	lines := func(args ...string) int {
		out, _ := command(t, 0, append([]string{"history", "--data-dir", dir, "--json", "--outcome", "ok"}, args...)...)
		return strings.Count(out, "\n")
	}
	if one, both := lines("--upstream", "b"), lines("--key", "default", "--key", "admin"); one != 2 || both != 3 {
		t.Errorf("%d requests of one server, and %d of two keys", one, both)
	}
	out, _ = command(t, 0, "report", "--data-dir", dir)
	wantMatch(t, out, `Usage by server\n.*\n +b +2 .*\n +a +1 `)
	_, told := command(t, 0, "report", "--data-dir", dir, "--upstream", "c")
	wantMatch(t, told, "The servers in this range are: a, b.")
}

func TestDrainLetsAStreamGoOnAndSaysWhenItIsEmpty(t *testing.T) {
	t.Setenv("WAITSCOPE_API_KEY", "client-key")
	t.Setenv("WAITSCOPE_ADMIN_KEY", "admin-key")
	s := serve(t, t.TempDir(), fleetFlags(t)...)
	drain := func(wantStatus int, args ...string) string {
		t.Helper()
		out, errs := command(t, wantStatus, append([]string{"drain", "--base", s.adminURL}, args...)...)
		return out + errs
	}
	long := s.stream(t, "client-key", "large", 500_000)
	defer long.Body.Close()
	wantMatch(t, drain(1, "b", "--timeout", "1ms"), "still has 1 request", "no server in use has large", "not empty after")
	if refused, other := s.askFor(t, "client-key", "large"), s.askFor(t, "client-key", "small"); refused != 503 || other != 200 {
		t.Errorf("the drained server's model got %d, and the other's %d", refused, other)
	}
	for reader, lines := bufio.NewScanner(long.Body), 0; lines < 1000; lines++ {
		if !reader.Scan() {
			t.Fatalf("the open stream was cut: %v", reader.Err())
		}
	}
	long.Body.Close()
	wantMatch(t, drain(0, "B"), "b is empty")
	wantMatch(t, drain(0, "b", "--undo"), "b gets requests again")
	if status := s.askFor(t, "client-key", "large"); status != http.StatusOK {
		t.Errorf("after the undo: %d", status)
	}
	wantMatch(t, drain(1, "c"), `No server is named "c". The servers are: `)
	t.Setenv("WAITSCOPE_ADMIN_KEY", "client-key")
	wantMatch(t, drain(1, "b"), "status 403: That key's role is client")
}

func TestAFlagGivenTwiceDropsNothingSilently(t *testing.T) {
	last := httptest.NewServer(sim.New(sim.Options{Model: "last"}))
	t.Cleanup(last.Close)
	s := serve(t, t.TempDir(), "--no-auth", "--upstream", last.URL)
	out, _ := command(t, 0, "status", "--base", s.url)
	wantMatch(t, out, `model_name +last`)
	wantMatch(t, s.stderr.String(), "--upstream is given more than once, and only the last counts; for several servers use --upstreams")
}
