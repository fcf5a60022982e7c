package prefix

import (
	"slices"
	"time"
)

// generation is half of the marks that are remembered: at least 600 unrelated prompts of 32 KB.
const generation = 32 << 10

// Seen remembers the latest prompts. It is not safe for concurrent use.
type Seen struct {
	newer, older map[uint64]int64 // by a mark's hash, when it last came, in Unix nanoseconds
}

// Longest returns how many bytes of the prompt's start came before, and when they last did.
func (s *Seen) Longest(prompt Prompt) (bytes int, at time.Time) {
	for _, mark := range slices.Backward(prompt.Marks) {
		if last := max(s.newer[mark.Hash], s.older[mark.Hash]); last != 0 {
			return mark.Bytes, time.Unix(0, last)
		}
	}
	return 0, time.Time{}
}

// Add remembers a prompt.
func (s *Seen) Add(prompt Prompt, at time.Time) {
	for _, mark := range prompt.Marks {
		if s.newer == nil || len(s.newer) >= generation {
			s.newer, s.older = map[uint64]int64{}, s.newer
		}
		s.newer[mark.Hash] = at.UnixNano()
	}
}
