package report

import (
	"time"

	"waitscope/internal/measure/wait"
	"waitscope/internal/store/history"
)

// episodeGap is the pause that ends an episode. A queue that empties for an instant between one
// request and the next is still one queue.
const episodeGap = int64(250 * time.Millisecond)

// line follows one instance's queue through time, and shares each moment of waiting among the keys
// that held the slots at that moment.
type line struct {
	instance string
	sweep    history.Sweep[stay]
	keys     map[string]int32
	parties  []*party
	active   []*party // those that may have a part in the episode
	queues   *queues

	now                      int64
	waiting, atGate, holding int
	open                     bool
	episode                  Episode
	interval                 history.Interval
	clock                    clock
	intervals                []scrapedInterval // of the episodes that are over
	nextInterval             int
	scraped                  bool // its gauge of waiting requests was read at least once
}

// clock holds integrals over the time, in milliseconds, during which somebody waited. A key's part
// is its count times their growth, so an event costs the same however many keys there are.
type clock struct {
	time           float64
	perSlot        float64 // of 1 ÷ holding
	waitingPerSlot float64 // of waiting ÷ holding
}

// stay is a request's time in one place.
type stay struct {
	party     int32 // not a pointer, which would make the sweep's heap half as big again
	place     place
	first     bool // the request's first wait
	estimated bool
	ongoing   bool
}

type place uint8

const (
	inSlot place = iota
	atGate
	inQueue
)

// party is one key's part in the current episode.
type party struct {
	key              string
	overall          *keyQueueing
	waiting, holding int
	uncounted        int // of those holding, the ones that nobody has waited for yet
	active           bool
	settled          clock
	tally
}

// tally is a key's part in some waiting, in milliseconds.
type tally struct {
	waits, holds int
	held         float64 // slot time while somebody waited
	waited       float64
	caused       float64 // everyone's waiting that fell to its slots
	causedItself float64
}

func (t *tally) add(other tally) {
	t.waits += other.waits
	t.holds += other.holds
	t.held += other.held
	t.waited += other.waited
	t.caused += other.caused
	t.causedItself += other.causedItself
}

func (p *party) settle(now clock) {
	if elapsed := now.time - p.settled.time; elapsed > 0 {
		waiting, holding := float64(p.waiting), float64(p.holding)
		p.held += holding * elapsed
		p.waited += waiting * elapsed
		p.caused += holding * (now.waitingPerSlot - p.settled.waitingPerSlot)
		p.causedItself += waiting * holding * (now.perSlot - p.settled.perSlot)
		p.holds, p.uncounted = p.holds+p.uncounted, 0
	}
	p.settled = now
}

func newLine(instance string, q *queues) *line {
	l := &line{instance: instance, keys: map[string]int32{}, queues: q}
	l.sweep = history.Sweep[stay]{Within: q.interval, Visit: l.change}
	return l
}

func (l *line) add(d *history.Digest) {
	l.sweep.Advance(d.Arrival)
	p, known := l.keys[d.Key]
	if !known {
		p = int32(len(l.parties))
		l.keys[d.Key], l.parties = p, append(l.parties, &party{key: d.Key, overall: entry(l.queues.keys, d.Key)})
	}
	gate, queue := d.AtGate(), d.InQueue()
	l.sweep.Add(d.InSlot(), stay{party: p, place: inSlot})
	if gate.End == 0 && queue.End == 0 {
		return
	}
	if d.Arrival >= l.sweep.Within.Start || d.Outcome == "" {
		l.parties[p].overall.longest.offer(d, gate.Length()+queue.Length())
	}
	ongoing := d.Outcome == "" && d.Is(history.NotServed)
	l.sweep.Add(gate, stay{party: p, place: atGate, first: true, ongoing: ongoing && queue.End == 0})
	l.sweep.Add(queue, stay{
		party: p, place: inQueue, first: gate.End <= l.sweep.Within.Start,
		estimated: d.Is(history.QueueEstimated), ongoing: ongoing,
	})
}

func (l *line) change(at int64, change int, s stay) {
	l.elapse(at)
	if s.place != inSlot && l.waiting == 0 && (!l.open || at-l.interval.End > episodeGap) {
		l.closeEpisode()
		l.open, l.interval.Start = true, at
	}
	p := l.parties[s.party]
	p.settle(l.clock)
	if !p.active {
		p.active, l.active = true, append(l.active, p)
	}
	if s.place == inSlot {
		l.holding += change
		p.holding += change
		p.uncounted = min(p.holding, p.uncounted+max(0, change))
		return
	}
	l.waiting += change
	p.waiting += change
	if s.place == atGate {
		l.atGate += change
	}
	e := &l.episode
	if change > 0 && s.first {
		e.Requests++
		p.waits++
	}
	e.Estimated, e.Ongoing = e.Estimated || s.estimated, e.Ongoing || s.ongoing
	l.interval.End = at
}

func (l *line) elapse(to int64) {
	if lasted := time.Duration(to - l.now); l.waiting > 0 && lasted > 0 {
		elapsed, waiting := ms(lasted), float64(l.waiting)
		l.episode.Peak = max(l.episode.Peak, l.atGate+wait.SettledDepth(l.waiting-l.atGate, lasted))
		l.episode.WaitedMs += waiting * elapsed
		l.episode.GateMs += float64(l.atGate) * elapsed
		l.clock.time += elapsed
		if l.holding > 0 {
			perSlot := elapsed / float64(l.holding)
			l.clock.perSlot += perSlot
			l.clock.waitingPerSlot += waiting * perSlot
		}
	}
	l.now = to
}

func (l *line) closeEpisode() {
	if !l.open {
		return
	}
	for _, p := range l.active {
		p.settle(l.clock)
	}
	l.queues.closed(l)
	l.intervals = append(l.intervals, scrapedInterval{Interval: l.interval})
	stillActive := l.active[:0]
	for _, p := range l.active {
		*p = party{key: p.key, overall: p.overall, holding: p.holding, uncounted: p.holding, active: p.holding > 0}
		if p.active {
			stillActive = append(stillActive, p)
		}
	}
	l.active, l.open, l.episode, l.clock = stillActive, false, Episode{}, clock{}
}

func (l *line) finish() {
	l.sweep.Advance(l.sweep.Within.End)
	l.closeEpisode()
}
