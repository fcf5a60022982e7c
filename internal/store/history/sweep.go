package history

// Sweep turns intervals, which come in order of their requests' arrival, into their starts and ends
// in order of time. It holds only those that are still to come.
type Sweep[T any] struct {
	Within Interval // intervals are cut to this
	Visit  func(at int64, change int, what T)

	// edges is a binary heap. container/heap would allocate for each of a million requests.
	edges []edge[T]
}

type edge[T any] struct {
	order uint64 // twice the time, plus one for a start: an end comes before a start at the same moment
	what  T
}

// Add takes an interval that starts no earlier than the last Advance.
func (s *Sweep[T]) Add(interval Interval, what T) {
	interval = interval.Within(s.Within)
	if interval.Length() > 0 {
		s.push(edge[T]{uint64(interval.Start)<<1 | 1, what})
		s.push(edge[T]{uint64(interval.End) << 1, what})
	}
}

// Advance visits the starts, with a change of 1, and the ends, with -1, up to a moment.
func (s *Sweep[T]) Advance(to int64) {
	for len(s.edges) > 0 && s.edges[0].order <= uint64(to)<<1 {
		next := s.pop()
		s.Visit(int64(next.order>>1), int(next.order&1)*2-1, next.what)
	}
}

func (s *Sweep[T]) push(e edge[T]) {
	s.edges = append(s.edges, e)
	i := len(s.edges) - 1
	for ; i > 0 && e.order < s.edges[(i-1)/2].order; i = (i - 1) / 2 {
		s.edges[i] = s.edges[(i-1)/2]
	}
	s.edges[i] = e
}

func (s *Sweep[T]) pop() edge[T] {
	edges, n := s.edges, len(s.edges)-1
	first, moved := edges[0], edges[n]
	i := 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && edges[child+1].order < edges[child].order {
			child++
		}
		if moved.order <= edges[child].order {
			break
		}
		edges[i], i = edges[child], child
	}
	edges[i], s.edges = moved, edges[:n]
	return first
}
