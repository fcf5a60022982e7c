package gate

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can choose another
	os.Exit(m.Run())
}

const patience = 30 * time.Second

// world drives a scheduler as the Gate does, on a clock of its own.
type world struct {
	*Scheduler
	now     time.Time
	slots   int
	running map[string]int // by lane
	tickets []*Ticket
	onGrant func(*Ticket)
}

func newWorld(slots int) *world {
	w := &world{now: time.Unix(1e9, 0), slots: slots, running: map[string]int{}, onGrant: func(*Ticket) {}}
	w.Scheduler = NewScheduler(2 * patience)
	return w
}

func (w *world) fill() { w.Grant(w.now, w.onGrant) }

func (w *world) arrive(lane, key string, priority int) *Ticket {
	t := w.Add(Request{Key: key, Priority: priority, Lane: lane, Place: func(time.Time) Answer {
		free := w.running[lane] < w.slots
		if free {
			w.running[lane]++
		}
		return Answer{Placed: free}
	}}, w.now)
	w.tickets = append(w.tickets, t)
	w.fill()
	return t
}

func (w *world) end(t *Ticket) {
	w.tickets = slices.DeleteFunc(w.tickets, func(other *Ticket) bool { return other == t })
	if t.running {
		w.running[t.request.Lane]--
	}
	w.Remove(t, w.now)
	w.fill()
}

func TestInvariants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(rapid.IntRange(1, 3).Draw(t, "slots"))
		priorities := rapid.SliceOfN(rapid.IntRange(-1, 1), 4, 4).Draw(t, "priorities")
		lastServed := map[*account]time.Time{}
		starved := func(c *Ticket) bool {
			return w.now.Sub(c.arrived) > patience && w.now.Sub(lastServed[c.account]) > patience
		}
		w.onGrant = func(won *Ticket) {
			if w.running[won.request.Lane] > w.slots {
				t.Fatal("a slot was given beyond the capacity")
			}
			for _, lost := range w.tickets {
				switch {
				case lost.running || lost.request.Lane != won.request.Lane:
				case lost.account == won.account && lost.number < won.number:
					t.Fatal("a key's requests changed order")
				case starved(won) || lost.account == won.account:
				case starved(lost):
					t.Fatal("a starved key was passed over")
				case lost.request.Priority > won.request.Priority:
					t.Fatal("a higher priority was passed over")
				case lost.request.Priority == won.request.Priority && lost.account.slotSeconds < won.account.slotSeconds:
					t.Fatal("a key with less slot time was passed over")
				}
			}
			lastServed[won.account] = w.now
		}
		t.Repeat(map[string]func(*rapid.T){
			"arrive": func(t *rapid.T) {
				key := rapid.IntRange(0, 3).Draw(t, "key")
				w.arrive(rapid.SampledFrom([]string{"", "", "other"}).Draw(t, "lane"), fmt.Sprint(key), priorities[key])
			},
			"arrive in a burst": func(t *rapid.T) {
				for key := range 4 {
					w.arrive("", fmt.Sprint(key), priorities[key])
				}
			},
			"end or leave": func(t *rapid.T) {
				if len(w.tickets) > 0 {
					ended := w.tickets[rapid.IntRange(0, len(w.tickets)-1).Draw(t, "which")]
					w.end(ended)
					w.end(ended)
				}
			},
			"wait":   func(t *rapid.T) { w.now = w.now.Add(time.Duration(rapid.IntRange(1, 20).Draw(t, "s")) * time.Second) },
			"resize": func(t *rapid.T) { w.slots = rapid.IntRange(1, 3).Draw(t, "slots"); w.fill() },
			"": func(t *rapid.T) {
				waiting, running := 0, map[string]int{}
				for _, c := range w.tickets {
					if c.running {
						running[c.request.Lane]++
					}
				}
				for _, c := range w.tickets {
					if !c.running {
						if waiting++; running[c.request.Lane] < w.slots {
							t.Fatal("a slot idles while a request waits")
						}
					}
				}
				if waiting != w.waiting || len(w.tickets) == 0 && len(w.queues) != 0 {
					t.Fatalf("counted %d waiting in %d queues, want %d", w.waiting, len(w.queues), waiting)
				}
			},
		})
	})
}

// compete keeps each key's queue full for an hour on one slot, and returns their slot time and
// the longest that each went unserved.
func compete(lengths []time.Duration, priorities []int) (held, unserved []time.Duration) {
	w := newWorld(1)
	keyOf := map[*Ticket]int{}
	held, unserved = make([]time.Duration, len(lengths)), make([]time.Duration, len(lengths))
	start := w.now
	last := slices.Repeat([]time.Time{start}, len(lengths))
	for key := range lengths {
		for range 2 + 10*key {
			keyOf[w.arrive("", fmt.Sprint(key), priorities[key])] = key
		}
	}
	for w.now.Sub(start) < time.Hour {
		current := w.tickets[slices.IndexFunc(w.tickets, func(t *Ticket) bool { return t.running })]
		key := keyOf[current]
		unserved[key], last[key] = max(unserved[key], w.now.Sub(last[key])), w.now
		w.now, held[key] = w.now.Add(lengths[key]), held[key]+lengths[key]
		keyOf[w.arrive("", fmt.Sprint(key), priorities[key])] = key
		w.end(current)
	}
	for key := range lengths {
		unserved[key] = max(unserved[key], w.now.Sub(last[key]))
	}
	return held, unserved
}

var requestLengths = rapid.SliceOfN(rapid.Map(rapid.IntRange(1, 5), func(n int) time.Duration { return time.Duration(n) * time.Second }), 3, 3)

func TestEqualKeysGetEqualSlotTimeWhateverTheyAskFor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		held, _ := compete(requestLengths.Draw(t, "lengths"), []int{0, 0, 0})
		if least, most := slices.Min(held), slices.Max(held); float64(most) > 1.15*float64(least) {
			t.Fatalf("slot times are %v", held)
		}
	})
}

func TestNobodyStarves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lengths := requestLengths.Draw(t, "lengths")
		held, unserved := compete(lengths, []int{1, rapid.IntRange(-1, 0).Draw(t, "priority"), 0})
		if bound := patience + lengths[0] + lengths[1] + lengths[2]; slices.Max(unserved) > bound {
			t.Fatalf("keys went unserved for %v, above %v", unserved, bound)
		}
		if held[0] < 2*(held[1]+held[2]) {
			t.Fatalf("the first key's priority got it only %v", held)
		}
	})
}
