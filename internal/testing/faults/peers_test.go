//go:build linux

package faults

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"waitscope/internal/tools/sim"
)

const (
	chatPath    = "/v1/chat/completions"
	tokenEvent  = `data: {"choices":[{"delta":{"content":"` + marker + `"}}]}` + "\n\n"
	finalEvents = `data: {"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":5,"completion_tokens":2}}` + "\n\ndata: [DONE]\n\n"
	wholeReply  = tokenEvent + tokenEvent + finalEvents
)

// server is a simulated llama.cpp whose answer to inference requests a test can replace.
type server struct {
	t       *testing.T
	address string
	http    *http.Server
	answer  atomic.Pointer[http.HandlerFunc]
	others  atomic.Pointer[http.HandlerFunc] // replaces every other route while set
	idle    sync.Map                         // of the connections that wait for a request
	reached atomic.Int64                     // inference requests
}

func startServer(t *testing.T) *server {
	s := &server{t: t, address: "127.0.0.1:0"}
	s.answerWith(nil)
	s.start()
	t.Cleanup(s.kill)
	return s
}

func (s *server) start() {
	listener, err := net.Listen("tcp", s.address)
	must(s.t, err)
	s.address = listener.Addr().String()
	simulated := sim.New(sim.Options{Slots: 2, Key: serverKey, Model: realModel})
	server := &http.Server{ConnState: s.track, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			s.reached.Add(1)
			(*s.answer.Load())(w, r)
		} else if others := s.others.Load(); others != nil {
			(*others)(w, r)
		} else {
			simulated.ServeHTTP(w, r)
		}
	})}
	s.http = server
	go func() { _ = server.Serve(listener) }()
}

func (s *server) track(conn net.Conn, state http.ConnState) {
	if state == http.StateIdle {
		s.idle.Store(conn, true)
	} else {
		s.idle.Delete(conn)
	}
}

// closeIdle does what model servers do after 5 seconds.
func (s *server) closeIdle() {
	for conn := range s.idle.Range {
		conn.(net.Conn).Close()
	}
}

// kill closes the port and every connection, as the end of a process does.
func (s *server) kill() { s.http.Close() }

// answerWith goes back to whole replies for nil.
func (s *server) answerWith(handler http.HandlerFunc) {
	if handler == nil {
		handler = stream(wholeReply, func(*http.Request) string { return "" })
	}
	s.answer.Store(&handler)
}

// stream sends first at once, and then what rest returns.
func stream(first string, rest func(*http.Request) string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err != nil {
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		if first != "" {
			io.WriteString(w, first)
			_ = http.NewResponseController(w).Flush()
		}
		io.WriteString(w, rest(r))
	}
}

func hang(r *http.Request) string {
	<-r.Context().Done()
	return ""
}

// flood repeats text until the client has gone or limit bytes are sent.
func flood(first, text string, limit int) http.HandlerFunc {
	block := []byte(strings.Repeat(text, 32<<10/len(text)))
	return func(w http.ResponseWriter, r *http.Request) {
		stream(first, func(*http.Request) string { return "" })(w, r)
		for sent := 0; sent < limit; sent += len(block) {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	}
}

// raw sends bytes that need not be HTTP, and closes the connection.
func raw(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, text)
			conn.Close()
		}
	}
}

// caller makes requests to a proxy. Its methods report with Errorf, so any goroutine may call them.
type caller struct {
	t             *testing.T
	url, adminURL string
	client        *http.Client
	open          sync.Map // of *dialled
}

// dialled is forgotten once it is closed, or a thousand of them would look like the proxy's leak.
type dialled struct {
	net.Conn
	by *caller
}

func (d *dialled) Close() error {
	d.by.open.Delete(d)
	return d.Conn.Close()
}

func newCaller(t *testing.T) *caller {
	c := &caller{t: t, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}}
	t.Cleanup(func() {
		c.client.CloseIdleConnections()
		for conn := range c.open.Range {
			conn.(*dialled).Close()
		}
	})
	return c
}

func chatBody(model string) string {
	return fmt.Sprintf(`{"model":%q,"stream":true,"messages":[{"role":"user","content":%q}]}`, model, marker)
}

func (c *caller) request(path, key, tag, body string) *http.Request {
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodPost, c.url+path, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	request.Header = http.Header{"Authorization": {"Bearer " + key}, "Content-Type": {"application/json"}, tagHeader: {tag}}
	return request
}

func (c *caller) chat(tag string) *http.Request {
	return c.request(chatPath, clientKey, tag, chatBody(realModel))
}

// reply is what a client got. err is set if it was cut short, or never came.
type reply struct {
	status int
	body   string
	err    error
}

func (c *caller) do(request *http.Request) reply {
	ctx, cancel := context.WithTimeout(request.Context(), patience)
	defer cancel()
	response, err := c.client.Do(request.WithContext(ctx))
	if err != nil {
		return reply{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, string(body), err}
}

func (c *caller) wantWhole(tag string) {
	c.t.Helper()
	if got := c.do(c.chat(tag)); got != (reply{status: http.StatusOK, body: wholeReply}) {
		c.t.Errorf("want the whole reply, got %.300v", got)
	}
}

func (c *caller) wantStatus(request *http.Request, status int) {
	c.t.Helper()
	if got := c.do(request); got.status != status || got.err != nil {
		c.t.Errorf("want status %d, got %.300v", status, fmt.Sprint(got))
	}
}

// dial sends the start of a request by hand. The connection lasts until the test closes it.
func (c *caller) dial(text string) net.Conn {
	c.t.Helper()
	socket, err := net.Dial("tcp", strings.TrimPrefix(c.url, "http://"))
	must(c.t, err)
	conn := &dialled{socket, c}
	c.open.Store(conn, true)
	must(c.t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, text)
	must(c.t, err)
	return conn
}

func head(tag string, length int) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n%s: %s\r\nContent-Length: %d\r\n\r\n",
		chatPath, clientKey, tagHeader, tag, length)
}

func wholeRequest(tag, body string) string { return head(tag, len(body)) + body }

// firstToken reads a stream as far as its first token, and returns the rest.
func firstToken(t *testing.T, conn net.Conn) io.Reader {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReaderSize(conn, 512), nil)
	must(t, err)
	event := make([]byte, len(tokenEvent))
	_, err = io.ReadFull(response.Body, event)
	must(t, errors.Join(err, want("the first event", string(event), tokenEvent)))
	return response.Body
}

func (c *caller) adminRequest(path string) *http.Request {
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, c.adminURL+path, nil)
	if err != nil {
		panic(err)
	}
	return request
}

func (c *caller) admin(path string) string {
	got := c.do(c.adminRequest(path))
	if got.status != http.StatusOK || got.err != nil {
		c.t.Errorf("%s: %.300v", path, fmt.Sprint(got))
	}
	return got.body
}

// metric adds up the series of one name that have all the given labels, such as `name="value"`.
func (c *caller) metric(name string, labels ...string) (sum float64, found bool) {
	for line := range strings.Lines(c.admin("/metrics")) {
		matches := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " ")+1:]), 64); matches && err == nil {
			sum, found = sum+value, true
		}
	}
	return sum, found
}

func (c *caller) wantMetric(name string, value float64, labels ...string) error {
	got, found := c.metric(name, labels...)
	if !found {
		return fmt.Errorf("there is no %s%s", name, labels)
	}
	return want(fmt.Sprint(name, labels), got, value)
}

func (c *caller) awaitDropped(sink string) {
	c.t.Helper()
	eventually(c.t, func() error {
		dropped, _ := c.metric("waitscope_records_dropped_total", `waitscope_sink="`+sink+`"`)
		return want("a loss is counted for the "+sink, dropped > 0, true)
	})
}

// awaitStored sends requests until one of them is in the history's file.
func (c *caller) awaitStored(dataDir string) {
	c.t.Helper()
	since := time.Now()
	eventually(c.t, func() error {
		c.wantWhole("is-it-stored")
		return want("a new Record is in the file", len(stored(dataDir, since)) > 0, true)
	})
}
