package upstream

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const streamReply = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"

type rawServer struct {
	client                *Client
	connections, requests atomic.Int64
	delay                 atomic.Int64
	open                  sync.Map
}

// serveRaw answers each request with reply, and closes a connection that has been idle for keep.
func serveRaw(t *testing.T, reply string, keep time.Duration) *rawServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &rawServer{client: New(&url.URL{Scheme: "http", Host: listener.Addr().String()}, nil)}
	t.Cleanup(func() { listener.Close(); s.client.Close() })
	go func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			s.connections.Add(1)
			s.open.Store(socket, nil)
			go func() {
				defer socket.Close()
				for reader := bufio.NewReader(socket); ; {
					request, err := http.ReadRequest(reader)
					if err != nil {
						return
					}
					_, _ = io.Copy(io.Discard, request.Body)
					s.requests.Add(1)
					time.Sleep(time.Duration(s.delay.Load()))
					_, _ = io.WriteString(socket, reply)
					_ = socket.SetReadDeadline(time.Now().Add(keep))
				}
			}()
		}
	}()
	return s
}

func (s *rawServer) post(t *testing.T) error {
	conn, err := s.client.Connect(t.Context())
	if err != nil {
		return err
	}
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://server/", strings.NewReader("body"))
	_ = conn.Send(request)
	reply, err := conn.Receive(request)
	if err == nil {
		_, err = io.ReadAll(reply.Body)
	}
	conn.Release(reply)
	return err
}

// postUntilReused returns once a request has gone over an old connection.
func (s *rawServer) postUntilReused(t *testing.T) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		before := s.connections.Load()
		if err := s.post(t); err != nil {
			t.Fatal(err)
		}
		if s.connections.Load() == before {
			return
		}
	}
	t.Fatal("no connection was ever reused")
}

func TestAServerThatClosesUnannouncedNeverFailsARequest(t *testing.T) {
	for _, keep := range []time.Duration{0, 500 * time.Microsecond} {
		s := serveRaw(t, streamReply, keep)
		for i := range 300 {
			if err := s.post(t); err != nil {
				t.Fatalf("request %d, with connections kept for %v: %v", i, keep, err)
			}
		}
		if got := s.requests.Load(); got != 300 {
			t.Errorf("the server got %d requests, want 300", got)
		}
	}
}

func TestConnectionsAreReusedButNotAfterARestart(t *testing.T) {
	s := serveRaw(t, streamReply, time.Minute)
	s.postUntilReused(t)
	for socket := range s.open.Range {
		socket.(net.Conn).Close()
	}
	if err := s.post(t); err != nil {
		t.Errorf("after the server closed every connection: %v", err)
	}
}

// overlap has 8 clients send 40 requests each, to a server whose headers come late.
func (s *rawServer) overlap(t *testing.T) {
	s.delay.Store(int64(30 * time.Millisecond))
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			for range 40 {
				if err := s.post(t); err != nil {
					t.Error(err)
				}
			}
		})
	}
	clients.Wait()
}

func TestOverlappingClientsReuseTheirConnections(t *testing.T) {
	s := serveRaw(t, streamReply, time.Minute)
	s.overlap(t)
	// A busy machine can leave a connection idle for longer than it is trusted, so this is above the usual 16.
	if got := s.connections.Load(); got > 40 {
		t.Errorf("320 requests took %d connections", got)
	}
}

func TestNothingIsReusedOnceLlamaCppHasStreamed(t *testing.T) {
	s := serveRaw(t, strings.Replace(streamReply, "\r\n", "\r\nserver: llama.cpp\r\n", 1), time.Minute)
	for range 5 {
		if err := s.post(t); err != nil {
			t.Fatal(err)
		}
		time.Sleep(llamaCppKeeping.proof)
	}
	if got := s.connections.Load(); got != 5 {
		t.Errorf("5 requests took %d connections", got)
	}
}

func TestErrorsQuoteNothingThatTheServerSent(t *testing.T) {
	for reply, want := range map[string]error{
		"":                        ErrNoReply,
		"a secret reply\r\n":      ErrMalformed,
		"HTTP/1.1 042 No\r\n\r\n": ErrMalformed,
		"HTTP/1.1 200 OK\r\nEndless: " + strings.Repeat("x", 2*maxHeaderBytes): ErrMalformed,
		"HTTP/1.1 103 Early Hints\r\n\r\n" + streamReply:                       nil,
	} {
		s := serveRaw(t, reply, 0)
		if err := s.post(t); !errors.Is(err, want) || err != nil && err.Error() != want.Error() || s.requests.Load() != 1 {
			t.Errorf("%.40q gave %v after %d requests, want %v after 1", reply, err, s.requests.Load(), want)
		}
	}
}
