// Package demo runs the real service in front of a simulated server, with traffic that tells a story.
package demo

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"waitscope/internal/admit/access"
	"waitscope/internal/admit/keys"
	"waitscope/internal/app/config"
	"waitscope/internal/app/service"
	"waitscope/internal/tools/sim"
)

const (
	slots   = 2
	anyPort = "127.0.0.1:0"
	userKey = "you"
)

// Options says how to run the demo.
type Options struct {
	Duration time.Duration // of the traffic; zero lasts until the context ends
	Gate     bool          // turn on the fair gate
	JSON     bool          // print Records, not a table
	// Listen and AdminListen are by default those of serve, or any free port if they are taken.
	Listen, AdminListen string
	// Stdout gets each request's breakdown, and Stderr the story around them.
	Stdout, Stderr io.Writer
}

// Run plays the demo, and removes everything that it stored.
func Run(ctx context.Context, options Options) error {
	dir, err := os.MkdirTemp("", "waitscope-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	scraped := make(chan struct{})
	server, upstream, err := startServer(scraped)
	if err != nil {
		return err
	}
	defer server.Close()

	out := newPrinter(options)
	defer out.close()
	secrets := map[string]string{}
	for _, name := range []string{chatKey, editorKey, batchKey, userKey} {
		secrets[name] = "demo-" + rand.Text()
	}
	adminKey := "demo-" + rand.Text()
	running, err := service.Start(service.Options{
		Config: settings(upstream, adminKey, options), DataDir: dir, Keys: secrets, Isolated: true, OnRecord: out.record,
		Log: slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, welcome, slots, running.AdminURL(), adminKey, running.URL(), secrets[userKey], dir)

	if options.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, options.Duration)
		defer cancel()
	}
	story := newStory(running.URL(), secrets, scraped, func(text string) { fmt.Fprintf(out, "-- %s\n", text) })
	story.dashboard = running.AdminURL()
	story.play(ctx)
	running.Shutdown()
	return conclude(context.WithoutCancel(ctx), out, dir, options.Gate)
}

const welcome = `The model server is SIMULATED (%d slots, no model). The proxy and its measurements are real.

Dashboard: %s
Admin key, for its Cancel buttons: %s

Join in, from another terminal:
  curl -N %s/v1/chat/completions -H "Authorization: Bearer %s" \
    -d '{"messages":[{"role":"user","content":"Hello"}],"stream":true}'
  waitscope report --data-dir %s

Ctrl-C ends the demo, and removes its data.

`

// startServer offers a signal on scraped after each scrape, to whoever is waiting for one.
func startServer(scraped chan<- struct{}) (*http.Server, string, error) {
	listener, err := net.Listen("tcp", anyPort)
	if err != nil {
		return nil, "", err
	}
	simulated := sim.New(sim.Options{Slots: slots, PrefillPerToken: 2 * time.Millisecond, TokenInterval: 20 * time.Millisecond})
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		simulated.ServeHTTP(w, r)
		if r.URL.Path == "/metrics" {
			select {
			case scraped <- struct{}{}:
			default:
			}
		}
	})}
	go func() { _ = server.Serve(listener) }() // it ends with Close
	return server, "http://" + listener.Addr().String(), nil
}

func settings(upstream, adminKey string, options Options) config.Config {
	s := config.Default()
	s.Upstream, s.Instance, s.ShutdownTimeout = upstream, "demo", time.Second
	s.Listen, s.AdminListen = cmp.Or(options.Listen, ifFree(s.Listen)), cmp.Or(options.AdminListen, ifFree(s.AdminListen))
	s.Keys = []keys.Entry{{Name: "demo-admin", Hash: keys.Hash(adminKey), Role: string(access.Admin)}}
	if options.Gate {
		s.MaxConcurrent = "auto"
	}
	return s
}

func ifFree(address string) string {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return anyPort
	}
	listener.Close()
	return address
}
