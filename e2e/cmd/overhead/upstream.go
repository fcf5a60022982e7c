package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"waitscope/e2e/internal/rig"
)

const (
	chunkTail = `"created":1798216247,"id":"chatcmpl-0123456789abcdefghijklmnopqrstuv","model":"tiny",` +
		`"system_fingerprint":"b1-3c585b3","object":"chat.completion.chunk"`
	token      = `" word"`
	tokenEvent = `data: {"choices":[{"finish_reason":null,"index":0,"delta":{"content":` + token + `}}],` + chunkTail + "}\n\n"
	lastEvents = `data: {"choices":[{"finish_reason":"length","index":0,"delta":{}}],` + chunkTail +
		`,"timings":{"cache_n":0,"prompt_n":50,"prompt_ms":0.01,"predicted_n":%d,"predicted_ms":%d}}` + "\n\ndata: [DONE]\n\n"
)

// upstream looks like llama-server, but keeps its connections. It streams what X-Tokens, X-Gap and X-Hold ask for.
type upstream struct {
	addresses   []string
	pause       sync.RWMutex // while it is locked, streams stop after their first token
	connections sync.Map     // the peers of the requests with X-Hold
}

func startUpstream(t rig.T, servers int) *upstream {
	u := new(upstream)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", u.stream)
	for path, body := range map[string]string{
		"/health":    `{"status":"ok"}`,
		"/v1/models": `{"object":"list","data":[{"id":"tiny","object":"model","owned_by":"llamacpp"}]}`,
		"/props": fmt.Sprintf(`{"total_slots":%d,"model_alias":"tiny","build_info":"b1","is_sleeping":false,`+
			`"endpoint_metrics":true,"default_generation_settings":{"n_ctx":4096}}`, maxStreams),
		"/metrics": "llamacpp:requests_processing 0\nllamacpp:requests_deferred 0\n" +
			"# TYPE llamacpp:tokens_predicted_total counter\nllamacpp:tokens_predicted_total 0\n",
	} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, body) })
	}
	for range servers {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		rig.Must(t, err)
		u.addresses = append(u.addresses, listener.Addr().String())
		go func() { rig.Must(t, http.Serve(listener, mux)) }()
	}
	return u
}

func (u *upstream) stream(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	tokens, _ := strconv.Atoi(r.Header.Get("X-Tokens"))
	gap, _ := time.ParseDuration(r.Header.Get("X-Gap"))
	if hold, _ := time.ParseDuration(r.Header.Get("X-Hold")); hold > 0 {
		start := time.Now()
		u.connections.Store(r.RemoteAddr, true)
		time.Sleep(hold)
		w.Header().Set("X-Held", fmt.Sprintf("%dns", time.Since(start).Nanoseconds()))
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for i := range tokens {
		io.WriteString(w, tokenEvent)
		http.NewResponseController(w).Flush()
		if i == 0 {
			u.pause.RLock()
			u.pause.RUnlock() //nolint:staticcheck // passing the lock is the point
		}
		time.Sleep(gap)
	}
	fmt.Fprintf(w, lastEvents, tokens, (gap * time.Duration(tokens)).Milliseconds())
}
