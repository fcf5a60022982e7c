package main

import (
	"container/heap"
	"time"
)

// simulation runs a scenario in virtual time.
type simulation struct {
	now      time.Duration
	events   events
	servers  []*simulatedServer
	balancer balancerModel
	samples  []sample
}

type simulatedServer struct {
	*replica
	open    int // requests that were sent to it and have not ended
	waiting []*call
}

// call is a request on its way through a simulation.
type call struct {
	turn
	conversation uint64
	arrived      time.Duration
	job          job
	next         func() // sends the session's next turn

	// The balancer may set these before it sends the call.
	onFirstToken, onEnd func()
}

// balancerModel stands for a balancer. It must in the end give each call to simulation.send.
type balancerModel interface{ arrive(*call) }

func simulate(sc scenario, newModel func(*simulation) balancerModel) []sample {
	s := new(simulation)
	for _, r := range sc.newReplicas() {
		s.servers = append(s.servers, &simulatedServer{replica: r})
	}
	s.balancer = newModel(s)
	for _, each := range sc.sessions {
		s.after(each.start, func() { s.arrive(each.conversation, each.turns) })
	}
	for len(s.events.list) > 0 {
		e := heap.Pop(&s.events).(event)
		s.now = e.at
		e.happen()
	}
	return s.samples
}

func (s *simulation) arrive(conversation uint64, turns []turn) {
	s.balancer.arrive(&call{turn: turns[0], conversation: conversation, arrived: s.now, next: func() {
		if len(turns) > 1 {
			s.after(turns[1].pause, func() { s.arrive(conversation, turns[1:]) })
		}
	}})
}

func (s *simulation) send(c *call, server int) {
	to := s.servers[server]
	to.open++
	if to.open > slots {
		to.waiting = append(to.waiting, c)
		return
	}
	s.work(c, to)
}

func (s *simulation) work(c *call, on *simulatedServer) {
	c.job = on.begin(c.turn, s.now)
	s.after(c.job.prefill, func() {
		s.samples = append(s.samples, sample{wait: s.now - c.arrived, input: c.job.input, cached: c.job.cached})
		if c.onFirstToken != nil {
			c.onFirstToken()
		}
	})
	s.after(c.job.prefill+c.job.decode, func() {
		on.open--
		if len(on.waiting) > 0 {
			s.work(on.waiting[0], on)
			on.waiting = on.waiting[1:]
		}
		if c.onEnd != nil {
			c.onEnd()
		}
		c.next()
	})
}

func (s *simulation) after(delay time.Duration, happen func()) {
	s.events.added++
	heap.Push(&s.events, event{s.now + delay, s.events.added, happen})
}

type event struct {
	at     time.Duration
	number int
	happen func()
}

// events is a heap, by time and then by order of adding.
type events struct {
	list  []event
	added int
}

func (e *events) Len() int      { return len(e.list) }
func (e *events) Swap(i, j int) { e.list[i], e.list[j] = e.list[j], e.list[i] }
func (e *events) Push(x any)    { e.list = append(e.list, x.(event)) }

func (e *events) Less(i, j int) bool {
	a, b := e.list[i], e.list[j]
	return a.at < b.at || a.at == b.at && a.number < b.number
}

func (e *events) Pop() any {
	last := e.list[len(e.list)-1]
	e.list = e.list[:len(e.list)-1]
	return last
}
