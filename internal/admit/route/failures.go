package route

import (
	"slices"
	"time"
)

const (
	failuresInARow = 3
	failingFor     = 10 * time.Second // after the last failure; then it is tried again
)

// failures follows a server that passes its checks and still fails requests for a model. It does so
// at once and is therefore always empty, so by its wait alone it would get nearly all of them.
type failures struct {
	inARow int
	last   time.Time
}

func (f *failures) note(now time.Time) { f.inARow, f.last = f.inARow+1, now }

func (s *server) isFailing(model string, now time.Time) bool {
	known := s.speeds[model]
	return known != nil && known.failures.inARow >= failuresInARow && now.Sub(known.failures.last) < failingFor
}

// withoutFailing leaves them in if no other server is free: some servers answer a client's mistake
// with a 500, and that must never make others wait.
func withoutFailing(options []option) []option {
	if !slices.ContainsFunc(options, func(o option) bool { return o.isFree() && !o.failing }) {
		return options
	}
	return slices.DeleteFunc(options, func(o option) bool { return o.failing })
}
