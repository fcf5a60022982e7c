package whatif

import "container/heap"

// clock is virtual time with what is due in it.
type clock struct {
	now    float64
	events events
	added  int
}

type event struct {
	at     float64
	number int
	happen func()
}

// at takes a moment in the past as now.
func (c *clock) at(moment float64, happen func()) {
	c.added++
	heap.Push(&c.events, &event{max(c.now, moment), c.added, happen})
}

func (c *clock) advance() {
	e := heap.Pop(&c.events).(*event)
	c.now = e.at
	e.happen()
}

// events is a heap, by time and then by order of adding.
type events []*event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(*event)) }

func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].number < e[j].number
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
