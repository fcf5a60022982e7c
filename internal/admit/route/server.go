package route

import (
	"maps"
	"slices"
	"time"
)

// maxModels bounds the models whose speeds are kept for one server.
const maxModels = 64

// server is what the Router knows of one server.
type server struct {
	cache     *cache
	speeds    map[string]*speed // by model
	running   []*run
	awaiting  []*Request // those that hold out for it, in the order in which they began to
	lastPick  int
	occupancy occupancy
}

func newServer() *server { return &server{cache: newCache(), speeds: map[string]*speed{}} }

// run is a request's stay on a server.
type run struct {
	server *server
	model  string
	added  addition

	began       time.Time
	loadEnds    time.Time // expected; zero if the model was loaded
	prefillEnds time.Time // expected
	firstOutput time.Time // a reply that is not streamed has none until its end
	uncached    float64   // expected
	ahead       float64   // tokens of other prompts that were still to be read when it began
}

// await moves the request to a server's line, or with nil out of any.
func (r *Request) await(s *server, now time.Time) {
	if r.awaited == s {
		return
	}
	if r.awaited != nil {
		r.awaited.awaiting = without(r.awaited.awaiting, r)
		r.awaited.occupancy.add(-1, now)
	}
	r.awaited = s
	if s == nil {
		r.heldOutFrom = time.Time{}
		return
	}
	s.awaiting = append(s.awaiting, r)
	s.occupancy.add(1, now)
	if r.heldOutFrom.IsZero() {
		r.heldOutFrom = now
	}
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}

func (s *server) begin(request *Request, o *option, now time.Time) {
	s.occupancy.add(1, now)
	s.occupancy.window = 2 * o.pace.stay()
	request.run = &run{
		server: s, model: request.Model, added: s.cache.add(request), began: now,
		prefillEnds: now.Add(duration(o.queue + o.load + o.prefill)), uncached: o.uncached, ahead: o.ahead,
	}
	if !o.Loaded {
		request.run.loadEnds = now.Add(duration(o.load))
	}
	s.running = append(s.running, request.run)
}

func (s *server) end(request *Request, result Result, now time.Time) {
	s.occupancy.add(-1, now)
	ended := request.run
	request.run, s.running = nil, without(s.running, ended)
	if result.Failed {
		s.speedOf(request.Model).failures.note(now)
	}
	if !result.Served {
		s.cache.takeBack(request.Prompt, ended.added)
		return
	}
	if result.Cached.OK && result.Input.V > 0 {
		cached := float64(request.Tokens) * min(1, max(0, float64(result.Cached.V)/float64(result.Input.V)))
		s.cache.learn(ended.added, cached)
		ended.uncached = float64(request.Tokens) - cached
	}
	s.speedOf(request.Model).learn(ended, result, now)
}

func (s *server) speedOf(model string) *speed {
	if s.speeds[model] != nil {
		return s.speeds[model]
	}
	if len(s.speeds) == maxModels {
		stalest := slices.MinFunc(slices.Sorted(maps.Keys(s.speeds)), func(a, b string) int {
			return s.speeds[a].updated.Compare(s.speeds[b].updated)
		})
		delete(s.speeds, stalest)
	}
	s.speeds[model] = new(speed)
	return s.speeds[model]
}

func duration(seconds float64) time.Duration {
	const longest = 24 * 60 * 60 // so that no server's wild figure overflows
	return time.Duration(min(seconds, longest) * float64(time.Second))
}
