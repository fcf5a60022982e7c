package demo

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"waitscope/internal/tools/sim"
)

const embeddingModel = "simulated-embeddings"

// server is a simulated one that can be stopped, and started again at its address.
type server struct {
	name, url string
	options   sim.Options
	scraped   chan<- struct{} // offered a signal after each scrape; may be nil
	running   *http.Server
}

type servers []*server

// startServers returns those that it has started, also with an error.
func startServers(options Options, scraped chan<- struct{}) (started servers, err error) {
	usual := sim.Options{Slots: slots, PrefillPerToken: 2 * time.Millisecond, TokenInterval: 20 * time.Millisecond}
	if options.Batching {
		usual = batchingServer()
	}
	wanted := servers{{name: "gpu1", options: usual, scraped: scraped}}
	if options.Fleet {
		slow := usual
		slow.PrefillPerToken, slow.TokenInterval = 2*usual.PrefillPerToken, 2*usual.TokenInterval
		wanted = append(wanted, &server{name: "gpu2", options: slow},
			&server{name: "embed", options: sim.Options{Model: embeddingModel, PrefillPerToken: time.Millisecond}})
	}
	for _, s := range wanted {
		if err := s.start(anyPort); err != nil {
			return started, err
		}
		started = append(started, s)
	}
	return started, nil
}

func (s *server) start(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	simulated := sim.New(s.options)
	running := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		simulated.ServeHTTP(w, r)
		if r.URL.Path == "/metrics" {
			select {
			case s.scraped <- struct{}{}:
			default:
			}
		}
	})}
	go func() { _ = running.Serve(listener) }() // it ends with Close
	s.url, s.running = "http://"+listener.Addr().String(), running
	return nil
}

func (list servers) close() {
	for _, s := range list {
		s.running.Close()
	}
}

func (list servers) describe() string {
	if list[0].options.Batch != nil {
		return fmt.Sprintf("The model server is SIMULATED: it batches like vLLM, %d requests and %d tokens at most, and states\n"+
			"no queue times.", batchSize, kvTokens)
	}
	if len(list) == 1 {
		return fmt.Sprintf("The model server is SIMULATED (%d slots, no model).", slots)
	}
	return fmt.Sprintf("The three servers are SIMULATED: gpu1 and gpu2 chat with %d slots each, gpu2 at half the speed,\n"+
		"and embed makes embeddings.", slots)
}
