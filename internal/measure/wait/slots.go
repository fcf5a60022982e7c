package wait

import (
	"container/list"
	"time"
)

// Slots replays arrivals and ends through a server's first-come slots, a set for each model.
// It is not safe for concurrent use.
type Slots struct {
	models  map[string]*slotSet
	waiting int
}

type slotSet struct {
	model   string
	size    int
	holders int
	silent  list.List // of holders that have shown no output yet
	queue   list.List
}

// Place is one request's place in the replay.
type Place struct {
	set     *slotSet
	element *list.Element // in the set's queue, or among its silent holders
	arrived time.Time

	Waiting bool
	SlotAt  time.Time // zero while waiting, and where the replay has turned out wrong
}

// Waiting returns how many requests are beyond the slots.
func (s *Slots) Waiting() int { return s.waiting }

// Arrive adds a request for a model that has size slots.
func (s *Slots) Arrive(model string, size int, now time.Time) *Place {
	set := s.models[model]
	if set == nil {
		if s.models == nil {
			s.models = map[string]*slotSet{}
		}
		set = &slotSet{model: model}
		s.models[model] = set
	}
	set.size = size
	place := &Place{set: set, arrived: now, Waiting: true}
	place.element = set.queue.PushBack(place)
	s.waiting++
	s.fill(set, now)
	return place
}

func (s *Slots) fill(set *slotSet, now time.Time) {
	for set.holders < set.size && set.queue.Len() > 0 {
		place := set.queue.Remove(set.queue.Front()).(*Place)
		place.Waiting, place.SlotAt, place.element = false, now, set.silent.PushBack(place)
		set.holders++
		s.waiting--
	}
}

// Output notes that the request has output, which proves that it holds a slot. If the replay had
// it waiting, the server took requests in another order, and it changes places with a silent holder.
func (s *Slots) Output(place *Place) {
	set := place.set
	if !place.Waiting {
		if place.element != nil {
			set.silent.Remove(place.element)
			place.element = nil
		}
		return
	}
	set.queue.Remove(place.element)
	place.Waiting, place.element = false, nil
	if set.silent.Len() == 0 {
		set.holders++
		s.waiting--
		return
	}
	overtaken := set.silent.Remove(set.silent.Back()).(*Place)
	place.SlotAt = overtaken.SlotAt
	if place.SlotAt.Before(place.arrived) {
		place.SlotAt = place.arrived
	}
	overtaken.Waiting, overtaken.SlotAt, overtaken.element = true, time.Time{}, set.queue.PushFront(overtaken)
}

// Leave takes the request out, and gives its slot to the next.
func (s *Slots) Leave(place *Place, now time.Time) {
	set := place.set
	if place.Waiting {
		set.queue.Remove(place.element)
		s.waiting--
	} else {
		s.Output(place)
		set.holders--
		s.fill(set, now)
	}
	if set.holders == 0 && set.queue.Len() == 0 {
		delete(s.models, set.model)
	}
}
