package gate

import (
	"cmp"
	"container/list"
	"math"
	"slices"
	"time"
)

// halfLife is how fast a key's past slot time is forgotten.
const halfLife = time.Minute

// Request is what the gate knows of a request.
type Request struct {
	Key      string
	Priority int
	// Lane groups the requests that can use the same slots, such as those for one model. When one
	// finds none free, the others of its lane are not asked.
	Lane string
	// Place takes a slot for the request if it can. It is asked only when the request is next in its
	// lane, so it sees the servers as they are then.
	Place func(now time.Time) Answer
}

// Answer is what came of offering a request a slot. The zero value says that none is free.
type Answer struct {
	Placed bool
	// HoldsOutUntil is set if a slot is free but the request does better to wait for another. Those
	// behind it are then asked, and it is asked again by this time.
	HoldsOutUntil time.Time
}

// maxHoldingOut bounds the requests that one Grant passes over in a lane, and so its cost.
const maxHoldingOut = 64

// Scheduler decides who gets a slot. It has no clock and no lock, so that a replay can drive it.
type Scheduler struct {
	patience time.Duration          // a key left unserved this long goes first, whatever its priority
	queues   map[queueID]*list.List // none is empty
	accounts map[string]*account
	waiting  int
	arrivals uint64
}

// queueID names the waiting requests of one key in one lane.
type queueID struct {
	lane    string
	account *account
}

// account is one key's use of the slots.
type account struct {
	slotSeconds      float64 // fading with halfLife
	settled, served  time.Time
	running, waiting int
}

// Ticket is one request's part in a Scheduler.
type Ticket struct {
	request Request
	account *account
	arrived time.Time
	number  uint64
	element *list.Element // set while it waits
	running bool
	decided chan error // for the Gate
}

// NewScheduler returns an empty Scheduler for requests that wait for up to maxWait.
func NewScheduler(maxWait time.Duration) *Scheduler {
	return &Scheduler{patience: patienceFor(maxWait), queues: map[queueID]*list.List{}, accounts: map[string]*account{}}
}

func patienceFor(maxWait time.Duration) time.Duration { return min(maxPatience, maxWait/2) }

// settle brings the slot time up to now, the time of running requests included.
func (a *account) settle(now time.Time) {
	if now.Equal(a.settled) {
		return
	}
	fade := math.Exp2(-now.Sub(a.settled).Seconds() / halfLife.Seconds())
	a.slotSeconds = a.slotSeconds*fade + float64(a.running)*(1-fade)*halfLife.Seconds()/math.Ln2
	a.settled = now
}

// Waiting returns how many tickets have no slot.
func (s *Scheduler) Waiting() int { return s.waiting }

// Add queues a request.
func (s *Scheduler) Add(request Request, now time.Time) *Ticket {
	if s.accounts[request.Key] == nil {
		s.accounts[request.Key] = &account{settled: now}
	}
	s.arrivals++
	t := &Ticket{request: request, account: s.accounts[request.Key], arrived: now, number: s.arrivals}
	t.element = s.queueOf(t).PushBack(t)
	t.account.waiting++
	s.waiting++
	return t
}

func (t *Ticket) queueID() queueID { return queueID{t.request.Lane, t.account} }

func (s *Scheduler) queueOf(t *Ticket) *list.List {
	if s.queues[t.queueID()] == nil {
		s.queues[t.queueID()] = list.New()
	}
	return s.queues[t.queueID()]
}

// Remove ends a ticket, waiting or running. It does nothing to one that has ended.
func (s *Scheduler) Remove(t *Ticket, now time.Time) {
	switch {
	case t.running:
		t.account.settle(now)
		t.running = false
		t.account.running--
	case t.element != nil:
		s.unqueue(t)
	}
}

func (s *Scheduler) unqueue(t *Ticket) {
	queue := s.queues[t.queueID()]
	queue.Remove(t.element)
	if queue.Len() == 0 {
		delete(s.queues, t.queueID())
	}
	t.element = nil
	t.account.waiting--
	s.waiting--
}

// Requeue makes a running ticket wait again, in its old place.
func (s *Scheduler) Requeue(t *Ticket, now time.Time) {
	s.Remove(t, now)
	queue := s.queueOf(t)
	behind := queue.Front()
	for behind != nil && behind.Value.(*Ticket).number < t.number {
		behind = behind.Next()
	}
	if behind == nil {
		t.element = queue.PushBack(t)
	} else {
		t.element = queue.InsertBefore(t, behind)
	}
	t.account.waiting++
	s.waiting++
}

// Grant offers the free slots to the waiting tickets in their order, and reports each that took one.
// If any holds out, it returns when Grant is due again.
func (s *Scheduler) Grant(now time.Time, granted func(*Ticket)) (due time.Time) {
	next := make([]*Ticket, 0, len(s.queues))
	for id, queue := range s.queues {
		id.account.settle(now)
		next = append(next, queue.Front().Value.(*Ticket))
	}
	order := func(a, b *Ticket) int { return s.compare(a, b, now) }
	slices.SortFunc(next, order)
	passedOver := map[string]int{}
	for len(next) > 0 {
		t, lane := next[0], next[0].request.Lane
		next = next[1:]
		if passedOver[lane] >= maxHoldingOut {
			continue
		}
		answer := t.request.Place(now)
		if answer == (Answer{}) {
			passedOver[lane] = maxHoldingOut
			continue
		}
		if behind := t.element.Next(); behind != nil {
			next = append(next, behind.Value.(*Ticket))
		}
		if answer.Placed {
			s.unqueue(t)
			t.running, t.account.served = true, now
			t.account.running++
			granted(t)
		} else {
			passedOver[lane]++
			if due.IsZero() || answer.HoldsOutUntil.Before(due) {
				due = answer.HoldsOutUntil
			}
		}
		slices.SortFunc(next, order)
	}
	return due
}

func (s *Scheduler) compare(a, b *Ticket, now time.Time) int {
	return cmp.Or(
		cmp.Compare(s.overdue(b, now), s.overdue(a, now)),
		cmp.Compare(b.request.Priority, a.request.Priority),
		cmp.Compare(a.account.slotSeconds, b.account.slotSeconds),
		cmp.Compare(a.account.running, b.account.running),
		cmp.Compare(a.number, b.number),
	)
}

// overdue is how far past the patience a ticket's key has gone unserved. Time behind the key's own
// requests does not count, or a flood would always be overdue.
func (s *Scheduler) overdue(t *Ticket, now time.Time) time.Duration {
	return max(0, min(now.Sub(t.arrived), now.Sub(t.account.served))-s.patience)
}

// Excess returns the ticket to turn away when the queue is too long: the newest of the key that has
// the most waiting, so that a flood cannot shut the others out.
func (s *Scheduler) Excess() *Ticket {
	var last *Ticket
	for _, queue := range s.queues {
		tail := queue.Back().Value.(*Ticket)
		if last == nil || cmp.Or(cmp.Compare(tail.account.waiting, last.account.waiting), cmp.Compare(tail.number, last.number)) > 0 {
			last = tail
		}
	}
	return last
}
