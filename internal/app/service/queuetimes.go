package service

import (
	"errors"
	"fmt"
	"net"
	"slices"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"waitscope/internal/app/config"
	"waitscope/internal/measure/queuetime"
	"waitscope/internal/server/spans"
	"waitscope/internal/server/status"
	"waitscope/proxy"
	"waitscope/scrape"
)

// spanReceiver is the address where the model server sends its own spans.
type spanReceiver struct {
	*spans.Receiver
	listener net.Listener
	index    spans.Index
}

// openQueueTimes sets up what stands between the proxy's Records and their consumers.
func (s *Service) openQueueTimes() error {
	options := queuetime.Options{
		Kind: func() scrape.Kind { return s.scraper.Latest().Kind }, InFlight: s.proxy.InFlight, Emit: s.onRecord,
	}
	if !s.options.Config.NoQueueEstimates {
		options.ReadTimings = s.scraper.ReadTimings
	}
	if s.options.Config.OTLPListen != "" {
		if err := s.listenForSpans(); err != nil {
			return err
		}
		options.Spans = &s.spans.index
	}
	s.queueTimes = queuetime.Start(options)
	return nil
}

func (s *Service) listenForSpans() error {
	listener, err := net.Listen("tcp", s.options.Config.OTLPListen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --otlp-listen", err)
	}
	key := config.Secret("WAITSCOPE_OTLP_KEY")
	if key == "" && !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		listener.Close()
		return errors.New("--otlp-listen is off loopback, so it needs a key: set WAITSCOPE_OTLP_KEY, and give the " +
			"server OTEL_EXPORTER_OTLP_TRACES_HEADERS=authorization=Bearer%20KEY")
	}
	s.spans = &spanReceiver{listener: listener}
	s.spans.Receiver = spans.NewReceiver(key, func(resources []*tracepb.ResourceSpans) {
		s.spans.index.Add(resources)
		s.telemetry.ForwardSpans(resources)
	})
	return nil
}

func (s *Service) serveSpans() {
	if s.spans == nil {
		return
	}
	s.options.Log.Info("taking the server's spans", "address", s.spans.listener.Addr().String())
	go func() {
		if err := s.spans.Serve(s.spans.listener); err != nil { // serving does not depend on it
			s.options.Log.Error("the address for the server's spans has failed", "cause", err)
		}
	}()
}

// closeQueueTimes passes on the Records that still wait. It comes before their consumers close.
func (s *Service) closeQueueTimes() {
	if s.queueTimes != nil {
		s.queueTimes.Close()
	}
	if s.spans != nil {
		s.spans.Close()
		s.spans.listener.Close()
	}
}

// unrecorded returns the requests that no consumer has yet, oldest first: those in flight, and the
// finished ones that wait for their queue time.
func (s *Service) unrecorded() []proxy.Record {
	records, held := s.proxy.InFlight(), s.queueTimes.Held()
	if len(held) == 0 {
		return records
	}
	finished := make(map[string]bool, len(held))
	for i := range held {
		finished[held[i].ID] = true
	}
	records = append(slices.DeleteFunc(records, func(r proxy.Record) bool { return finished[r.ID] }), held...)
	slices.SortStableFunc(records, func(a, b proxy.Record) int { return a.Time.Compare(b.Time) })
	return records
}

// queueTimeSources returns nil unless the server batches.
func (s *Service) queueTimeSources() *status.QueueTimes {
	sources, batches := s.queueTimes.Sources()
	if !batches {
		return nil
	}
	times := &status.QueueTimes{Sources: sources}
	if s.spans != nil {
		times.SpanReceiver, times.SpansReceived = new(s.spans.listener.Addr().String()), s.spans.index.Received()
	}
	return times
}
