package wait

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func at(second int) time.Time { return time.Unix(int64(1000+second), 0) }

func TestSlotsGoFirstComeAndByModel(t *testing.T) {
	var slots Slots
	first, second, third := slots.Arrive("a", 1, at(0)), slots.Arrive("a", 1, at(1)), slots.Arrive("a", 1, at(2))
	if other := slots.Arrive("b", 1, at(3)); other.SlotAt != at(3) || slots.Waiting() != 2 {
		t.Fatalf("another model's request got a slot at %v, with %d waiting", other.SlotAt, slots.Waiting())
	}
	slots.Leave(second, at(4))
	if !third.Waiting {
		t.Error("leaving the queue freed a slot")
	}
	slots.Leave(first, at(5))
	if third.Waiting || third.SlotAt != at(5) || slots.Waiting() != 0 {
		t.Errorf("the last has %+v, with %d waiting", third, slots.Waiting())
	}
}

func TestOutputCorrectsTheOrder(t *testing.T) {
	var slots Slots
	first, second := slots.Arrive("", 1, at(0)), slots.Arrive("", 1, at(1))
	slots.Output(second)
	if !first.Waiting || second.Waiting || second.SlotAt != at(1) {
		t.Fatalf("after the second's output: %+v and %+v", first, second)
	}
	// Both now have output with one slot, so the replay cannot say when the first began.
	if slots.Output(first); first.Waiting || !first.SlotAt.IsZero() || slots.Waiting() != 0 {
		t.Errorf("after the first's output: %+v", first)
	}
}

func TestSlotsKeepCountInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	var slots Slots
	var places []*Place
	for step := 0; step < 20_000 || len(places) > 0; step++ {
		switch action := random.IntN(3); {
		case action == 0 && step < 20_000:
			places = append(places, slots.Arrive([]string{"a", "b"}[random.IntN(2)], 2, at(step)))
		case len(places) == 0:
		case action == 1:
			slots.Output(places[random.IntN(len(places))])
		default:
			i := random.IntN(len(places))
			slots.Leave(places[i], at(step))
			places = slices.Delete(places, i, i+1)
		}
		waiting := 0
		for _, place := range places {
			if place.Waiting {
				waiting++
			}
			if place.Waiting && place.set.holders < 2 {
				t.Fatalf("step %d: a request waits beside a free slot", step)
			}
		}
		if slots.Waiting() != waiting {
			t.Fatalf("step %d: counted %d waiting, want %d", step, slots.Waiting(), waiting)
		}
	}
	if len(slots.models) != 0 {
		t.Errorf("%d models are remembered after their last request", len(slots.models))
	}
}

func TestLevelShowsAQueueThatHasDrained(t *testing.T) {
	var level Level
	level.Set(5, 10*time.Second)
	level.Set(1, 10*time.Second+200*time.Millisecond)
	for _, c := range []struct {
		now, integral time.Duration
		peak          int
	}{
		{11 * time.Second, 1800 * time.Millisecond, 5},
		{70 * time.Second, 60800 * time.Millisecond, 5},
		{71 * time.Second, 61800 * time.Millisecond, 1},
		{time.Hour, 3590800 * time.Millisecond, 1},
	} {
		if count, peak, integral := level.Read(c.now); count != 1 || peak != c.peak || integral != c.integral {
			t.Errorf("at %v: %d, peak %d, integral %v; want 1, %d, %v", c.now, count, peak, integral, c.peak, c.integral)
		}
	}
}

func TestBypassNeedsScrapesThatKeepShowingIt(t *testing.T) {
	var bypass Bypass
	scrapes := func(count int, inServer float64) bool {
		for range count {
			bypass.Forwarded(2)
			bypass.Scraped(inServer, 0)
		}
		return bypass.Seen()
	}
	got := []bool{scrapes(9, 2), scrapes(2, 3), scrapes(1, 3), scrapes(5, 2), scrapes(1, 2)}
	if want := []bool{false, false, true, true, false}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
