package autolimit

import (
	"math/rand/v2"
	"testing"
	"time"
)

// server runs up to capacity of the requests that the gate lets through.
type server struct {
	Controller
	capacity, demand int
	elsewhere        int // forwarded, but in neither of the server's gauges
	limit            int
}

func (s *server) scrape() Reading {
	forwarded := s.demand
	if s.limit > 0 {
		forwarded = min(forwarded, s.limit)
	}
	inside := max(0, forwarded-s.elsewhere)
	running := min(inside, s.capacity)
	r := Reading{Running: running, Waiting: inside - running, Forwarded: forwarded, Held: forwarded < s.demand}
	s.limit = s.Observe(r)
	return r
}

// settles checks that from the given scrape on, the batch is full and few wait in the server.
func (s *server) settles(t *testing.T, within int) {
	t.Helper()
	for i := range within + 30 {
		r := s.scrape()
		if i >= within && (r.Running < s.capacity || r.Waiting == 0 || r.Waiting > max(2, (s.capacity+s.elsewhere)/8)) {
			t.Fatalf("scrape %d with room for %d: %+v", i, s.capacity, r)
		}
	}
}

func TestTheLimitFollowsTheServerBothWays(t *testing.T) {
	s := server{demand: 2000}
	for _, step := range []struct{ capacity, within int }{{16, 2}, {4, 5}, {256, 16}, {64, 7}, {70, 5}, {1, 7}} {
		s.capacity = step.capacity
		s.settles(t, step.within)
	}
}

func TestALimitThatIsFarTooLowDoublesWithEachScrape(t *testing.T) {
	s := server{demand: 2000, capacity: 2}
	s.settles(t, 2)
	s.capacity = 256
	for range 7 {
		s.scrape()
	}
	if s.limit < 256 || s.limit > 2*256 {
		t.Errorf("limit %d", s.limit)
	}
}

func TestRequestsThatTheGaugesMissDoNotEmptyTheBatch(t *testing.T) {
	s := server{demand: 100, capacity: 16, elsewhere: 10}
	s.settles(t, 12)
}

func TestLightTrafficSetsNoLimitAndLowersNone(t *testing.T) {
	s := server{demand: 10, capacity: 16}
	for range 20 {
		s.scrape()
		if limit := s.Observe(Reading{Running: 1, Waiting: 1, Forwarded: 2}); limit != 0 {
			t.Fatalf("a passing queue set a limit of %d", limit)
		}
	}
	s.scrape()
	s.demand = 100
	s.settles(t, 2)
	s.demand = 1
	for range 20 {
		s.scrape()
		if limit := s.Observe(Reading{Running: 1, Waiting: 1, Forwarded: 2}); limit != 18 {
			t.Fatalf("the limit went to %d", limit)
		}
	}
}

func TestAServerThatRunsNothingIsNotFull(t *testing.T) {
	s := server{demand: 100, capacity: 16}
	s.settles(t, 2)
	for range 20 {
		if limit := s.Observe(Reading{Waiting: 18, Forwarded: 18, Held: true}); limit != 18 {
			t.Fatalf("the limit went to %d", limit)
		}
	}
}

func TestAVaryingKVCacheStaysNearlyFull(t *testing.T) {
	s, random := server{demand: 500}, rand.New(rand.NewPCG(1, 2))
	var running, room, waiting int
	for range 1000 {
		s.capacity = 30 + random.IntN(20)
		r := s.scrape()
		running, room, waiting = running+r.Running, room+s.capacity, waiting+r.Waiting
	}
	if running < room*97/100 || waiting > room/4 {
		t.Errorf("ran %d of %d, and %d waited in the server", running, room, waiting)
	}
}

func TestPreemptionLowersTheLimitAtOnce(t *testing.T) {
	s := server{demand: 100, capacity: 16}
	s.settles(t, 2)
	r := Reading{Running: 10, Waiting: 8, Forwarded: 18, Held: true}
	if limit := s.Observe(r); limit != 17 {
		t.Errorf("limit %d after one low reading", limit)
	}
	r.Preemptions = 3
	if limit := s.Observe(r); limit != 12 {
		t.Errorf("limit %d after preemptions", limit)
	}
}

func TestAQueueThatIsEmptyOnceDoesNotRaiseTheLimitMuch(t *testing.T) {
	s := server{demand: 100, capacity: 16}
	s.settles(t, 2)
	if limit := s.Observe(Reading{Running: 15, Forwarded: 18, Held: true}); limit != 19 {
		t.Errorf("limit %d", limit)
	}
}

func TestAFullKVCacheSlowsTheRise(t *testing.T) {
	s := server{demand: 100, capacity: 16}
	s.settles(t, 2)
	for range 3 {
		s.limit = s.Observe(Reading{Running: s.limit, Forwarded: s.limit, Held: true, KVCacheUsage: 0.97})
	}
	if s.limit != 20 {
		t.Errorf("limit %d", s.limit)
	}
}

func TestTheGateOpensWhileScrapesFail(t *testing.T) {
	s, start := server{demand: 100, capacity: 16}, time.Unix(1000, 0)
	s.settles(t, 2)
	for range 2 {
		start = start.Add(time.Hour)
		if first, later := s.Blind(start), s.Blind(start.Add(blindFor)); first != 18 || later != 0 {
			t.Errorf("limit %d at first and %d later", first, later)
		}
		if limit := s.Observe(Reading{}); limit != 18 {
			t.Errorf("limit %d once scrapes work again", limit)
		}
	}
}

func TestALimitThatWasHandedOverHoldsAndCanGrow(t *testing.T) {
	c := From(10)
	if got := c.Observe(Reading{}); got != 10 {
		t.Errorf("the limit is %d on a calm server", got)
	}
	starved := Reading{Running: 10, Forwarded: 10, Held: true}
	c.Observe(starved)
	if got := c.Observe(starved); got <= 12 {
		t.Errorf("the limit is %d, though the server has room", got)
	}
}
