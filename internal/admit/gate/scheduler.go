package gate

import (
	"cmp"
	"container/list"
	"math"
	"time"
)

// halfLife is how fast a key's past slot time is forgotten.
const halfLife = time.Minute

// scheduler decides who gets a slot. It has no clock and no lock, so that tests can drive it.
type scheduler struct {
	capacity func(lane string) int // 0 is no limit
	patience time.Duration         // a key left unserved this long goes first, whatever its priority
	lanes    map[string]*lane
	accounts map[string]*account
	waiting  int
	arrivals uint64
}

// lane is one set of slots, such as a model's.
type lane struct {
	name    string
	running int
	queues  map[*account]*list.List // none is empty
}

// account is one key's use of the slots.
type account struct {
	slotSeconds      float64 // fading with halfLife
	settled, served  time.Time
	running, waiting int
}

// ticket is one request.
type ticket struct {
	lane     *lane
	account  *account
	priority int
	arrived  time.Time
	number   uint64
	element  *list.Element // set while it waits
	running  bool
	decided  chan error // for the Gate
}

func newScheduler(capacity func(string) int, patience time.Duration) *scheduler {
	return &scheduler{capacity: capacity, patience: patience, lanes: map[string]*lane{}, accounts: map[string]*account{}}
}

// settle brings the slot time up to now, the time of running requests included.
func (a *account) settle(now time.Time) {
	fade := math.Exp2(-now.Sub(a.settled).Seconds() / halfLife.Seconds())
	a.slotSeconds = a.slotSeconds*fade + float64(a.running)*(1-fade)*halfLife.Seconds()/math.Ln2
	a.settled = now
}

func (s *scheduler) add(laneName, key string, priority int, now time.Time) *ticket {
	if s.lanes[laneName] == nil {
		s.lanes[laneName] = &lane{name: laneName, queues: map[*account]*list.List{}}
	}
	if s.accounts[key] == nil {
		s.accounts[key] = &account{settled: now}
	}
	s.arrivals++
	t := &ticket{lane: s.lanes[laneName], account: s.accounts[key], priority: priority, arrived: now, number: s.arrivals}
	if t.lane.queues[t.account] == nil {
		t.lane.queues[t.account] = list.New()
	}
	t.element = t.lane.queues[t.account].PushBack(t)
	t.account.waiting++
	s.waiting++
	return t
}

// remove ends a ticket, waiting or running. It does nothing to one that has ended.
func (s *scheduler) remove(t *ticket, now time.Time) {
	switch {
	case t.running:
		t.account.settle(now)
		t.running = false
		t.account.running--
		t.lane.running--
	case t.element != nil:
		s.unqueue(t)
	default:
		return
	}
	if t.lane.running == 0 && len(t.lane.queues) == 0 {
		delete(s.lanes, t.lane.name)
	}
}

func (s *scheduler) unqueue(t *ticket) {
	queue := t.lane.queues[t.account]
	if queue.Remove(t.element); queue.Len() == 0 {
		delete(t.lane.queues, t.account)
	}
	t.element = nil
	t.account.waiting--
	s.waiting--
}

// grant gives a free slot of the lane to the ticket that is next, or returns nil.
func (s *scheduler) grant(l *lane, now time.Time) *ticket {
	if capacity := s.capacity(l.name); capacity > 0 && l.running >= capacity {
		return nil
	}
	var next *ticket
	for account, queue := range l.queues {
		account.settle(now)
		if head := queue.Front().Value.(*ticket); next == nil || s.compare(head, next, now) < 0 {
			next = head
		}
	}
	if next != nil {
		s.unqueue(next)
		next.running, next.account.served = true, now
		next.account.running++
		l.running++
	}
	return next
}

func (s *scheduler) compare(a, b *ticket, now time.Time) int {
	return cmp.Or(
		cmp.Compare(s.overdue(b, now), s.overdue(a, now)),
		cmp.Compare(b.priority, a.priority),
		cmp.Compare(a.account.slotSeconds, b.account.slotSeconds),
		cmp.Compare(a.account.running, b.account.running),
		cmp.Compare(a.number, b.number),
	)
}

// overdue is how far past the patience a ticket's key has gone unserved. Time behind the key's own
// requests does not count, or a flood would always be overdue.
func (s *scheduler) overdue(t *ticket, now time.Time) time.Duration {
	return max(0, min(now.Sub(t.arrived), now.Sub(t.account.served))-s.patience)
}

// excess returns the ticket to turn away when the queue is too long: the newest of the key that has
// the most waiting, so that a flood cannot shut the others out.
func (s *scheduler) excess() *ticket {
	var last *ticket
	for _, lane := range s.lanes {
		for _, queue := range lane.queues {
			tail := queue.Back().Value.(*ticket)
			if last == nil || cmp.Or(cmp.Compare(tail.account.waiting, last.account.waiting), cmp.Compare(tail.number, last.number)) > 0 {
				last = tail
			}
		}
	}
	return last
}
