package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"waitscope/e2e/internal/rig"
	"waitscope/internal/tools/sim"
)

// sleepingServer serves a replica's times over HTTP, in llama.cpp's words. To spare the CPU, a stream has
// only its first token and its end.
type sleepingServer struct {
	speedUp float64
	started time.Time
	slots   chan struct{} // senders get their turn in order of arrival

	mu      sync.Mutex
	replica *replica
}

func startSleepingServer(t rig.T, r *replica, speedUp float64) backend {
	s := &sleepingServer{replica: r, speedUp: speedUp, started: time.Now(), slots: make(chan struct{}, slots)}
	routes := http.NewServeMux()
	routes.Handle("POST /v1/completions", s)
	routes.Handle("/", sim.New(sim.Options{Slots: slots, Model: rig.Model, ContextSize: 1 << 20, NoMetrics: true}))
	server := httptest.NewServer(routes)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return backend{address: server.Listener.Addr().String(), slots: slots, speed: r.speed}
}

func (s *sleepingServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	t, err := readTurn(r.Body)
	if err != nil || len(t.blocks) == 0 {
		http.Error(w, fmt.Sprint("not one of the benchmark's prompts: ", err), http.StatusBadRequest)
		return
	}
	select {
	case s.slots <- struct{}{}:
	case <-r.Context().Done():
		return
	}
	began := time.Now()
	j := s.begin(t, began)
	prefill, decode := scale(j.prefill, 1/s.speedUp), scale(j.decode, 1/s.speedUp)

	w.Header().Set("Server", "llama.cpp")
	w.Header().Set("Content-Type", "text/event-stream")
	time.Sleep(time.Until(began.Add(prefill)))
	fmt.Fprint(w, `data: {"choices":[{"index":0,"text":"a"}]}`+"\n\n")
	_ = http.NewResponseController(w).Flush() // the client reports a broken stream
	time.Sleep(time.Until(began.Add(prefill + decode)))
	<-s.slots
	fmt.Fprintf(w, `data: {"model":%q,"choices":[{"index":0,"text":"","finish_reason":"length"}],`+
		`"timings":{"cache_n":%d,"prompt_n":%d,"prompt_ms":%f,"predicted_n":%d,"predicted_ms":%f}}`+"\n\ndata: [DONE]\n\n",
		rig.Model, j.cached, j.input-j.cached, 1000*prefill.Seconds(), t.output, 1000*decode.Seconds())
}

func readTurn(body io.Reader) (turn, error) {
	text, err := io.ReadAll(body)
	if err != nil {
		return turn{}, err
	}
	blocks, err := parseBlocks(gjson.GetBytes(text, "prompt").Str)
	return turn{blocks: blocks, output: int(gjson.GetBytes(text, "max_tokens").Int())}, err
}

func (s *sleepingServer) begin(t turn, now time.Time) job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.replica.begin(t, scale(now.Sub(s.started), s.speedUp))
}

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }
