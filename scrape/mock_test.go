package scrape

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// answer is a mock's reply on one route.
type answer struct {
	status int
	body   string
	header map[string]string
	block  chan struct{} // if not nil, it answers once this is closed
}

// routes are by path, or by path and query. "*" is for every other; without it they are 404.
type routes map[string]answer

func (r routes) with(route string, reply answer) routes {
	changed := maps.Clone(r)
	changed[route] = reply
	return changed
}

// mock is a server on in-memory connections, so that tests can run on synctest's clock.
type mock struct {
	mu     sync.Mutex
	routes routes // nil refuses connections
	asked  []string
	keys   map[string]string // by host
	conns  chan net.Conn
}

func newMock(t *testing.T, served routes) *mock {
	m := &mock{routes: served, keys: map[string]string{}, conns: make(chan net.Conn)}
	server := &http.Server{Handler: m}
	server.SetKeepAlivesEnabled(false)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(m) })
	t.Cleanup(func() {
		_ = server.Close()
		serving.Wait()
	})
	return m
}

func (m *mock) Addr() net.Addr { return &net.TCPAddr{} }
func (m *mock) Close() error   { close(m.conns); return nil }
func (m *mock) Accept() (net.Conn, error) {
	if conn, open := <-m.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (m *mock) dial(context.Context, string, string) (net.Conn, error) {
	m.mu.Lock()
	down := m.routes == nil
	m.mu.Unlock()
	if down {
		return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	}
	client, server := net.Pipe()
	m.conns <- server
	return client, nil
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	m.asked, m.keys[r.Host] = append(m.asked, r.URL.RequestURI()), r.Header.Get("Authorization")
	reply := answer{status: http.StatusNotFound}
	for _, route := range []string{"*", r.URL.Path, r.URL.RequestURI(), r.Host + r.URL.Path} {
		if found, ok := m.routes[route]; ok {
			reply = found
		}
	}
	m.mu.Unlock()
	if reply.block != nil {
		select {
		case <-reply.block:
		case <-r.Context().Done():
			return
		}
	}
	for name, value := range reply.header {
		w.Header().Set(name, value)
	}
	w.WriteHeader(max(reply.status, http.StatusOK))
	io.WriteString(w, reply.body)
}

func (m *mock) serve(served routes) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.routes = served
}

// count returns how many requests began with prefix.
func (m *mock) count(prefix string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(m.asked), func(asked string) bool { return !strings.HasPrefix(asked, prefix) }))
}

func address(text string) *url.URL {
	parsed, _ := url.Parse(text)
	return parsed
}

func (m *mock) scraper(t *testing.T, options Options) *Scraper {
	t.Helper()
	options.Upstream = address("http://127.0.0.1:1")
	s, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	for _, target := range s.targets {
		target.client.Transport.DialContext, target.reader.client.Transport.DialContext = m.dial, m.dial
	}
	t.Cleanup(s.Close)
	return s
}

func poll(t *testing.T, s *Scraper) *Snapshot {
	snapshot, _ := s.Poll(t.Context())
	return snapshot
}

func pollPage(t *testing.T, page string, options Options) *Snapshot {
	t.Helper()
	snapshot, err := newMock(t, routes{"/metrics": {body: page}}).scraper(t, options).Poll(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

// describe words every known figure, so that a test also sees those which should be absent.
func describe(f Figures) string {
	var words []string
	add := func(name string, value *float64) {
		if value != nil {
			words = append(words, fmt.Sprintf("%s=%.7g", name, *value))
		}
	}
	for i, name := range []string{"running", "waiting", "grammar", "prefill", "decode"} {
		add(name, *f.levels()[i])
	}
	add("kv", f.KVCacheUsage)
	add("hit", f.CacheHitRatio)
	for i, name := range []string{"in", "out", "retractions", "requests"} {
		if total := *f.totals()[i]; total != nil {
			add(name, &total.Value)
		}
	}
	for i, name := range []string{"queue", "ttft", "e2e"} {
		if timing := *f.timings()[i]; timing != nil {
			words = append(words, fmt.Sprintf("%s=%.5g/%d", name, timing.Seconds, timing.Count))
		}
	}
	return strings.Join(words, " ")
}

func wantFigures(t *testing.T, got Figures, want string) {
	t.Helper()
	if describe(got) != want {
		t.Errorf("figures:\n got %s\nwant %s", describe(got), want)
	}
}

func wantProblem(t *testing.T, snapshot *Snapshot, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if snapshot.Problem == nil || !strings.Contains(snapshot.Problem.Error(), part) {
			t.Errorf("the problem %v lacks %q", snapshot.Problem, part)
		}
	}
}

func familyNamed(snapshot *Snapshot, name string) Family {
	for _, family := range snapshot.Families {
		if family.Name == name {
			return family
		}
	}
	return Family{}
}

func isTrue(value *bool) bool { return value != nil && *value }

func llamaPage(running, waiting, tokens int, process string) answer {
	return answer{header: map[string]string{"Process-Start-Time-Unix": process}, body: fmt.Sprintf(
		"# TYPE llamacpp:tokens_predicted_total counter\nllamacpp:tokens_predicted_total %d\n"+
			"# TYPE llamacpp:n_tokens_max counter\nllamacpp:n_tokens_max 9\n"+
			"llamacpp:requests_processing %d\nllamacpp:requests_deferred %d\n", tokens, running, waiting)}
}

func llamaProps(asleep bool) answer {
	return answer{body: fmt.Sprintf(`{"default_generation_settings":{"n_ctx":512},"total_slots":2,
		"model_path":"/models/m.gguf","build_info":"b9","is_sleeping":%t}`, asleep)}
}

func llamaRoutes() routes {
	return routes{"/props": llamaProps(false), "/metrics": llamaPage(2, 3, 30, "1")}
}

func modelList(owner string) answer {
	return answer{body: `{"data":[{"id":"m","owned_by":"` + owner + `","max_model_len":8192},{"id":"adapter","parent":"m"}]}`}
}

func ollamaRoutes() routes {
	return routes{
		"/v1/models":   modelList("library"),
		"/api/ps":      {body: `{"models":[{"name":"m:latest","size":2048,"size_vram":1024,"context_length":4096}]}`},
		"/api/version": {body: `{"version":"0.24.0"}`},
	}
}
