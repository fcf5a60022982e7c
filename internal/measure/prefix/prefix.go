// Package prefix tells how much of a prompt's start was seen before. It keeps hashes under a seed
// that dies with the process, and never text.
package prefix

import "hash/maphash"

// Marks are this far apart, or a sixteenth of the length so far if that is more. So a megabyte has
// about a hundred, and any length is known to within that share.
const minStep = 256

var seed = maphash.MakeSeed()

// Mark stands for a prompt's first Bytes.
type Mark struct {
	Hash  uint64
	Bytes int
}

// Prompt is a prompt's marks, shortest first, and its whole length.
type Prompt struct {
	Marks []Mark
	Bytes int
}

// Text takes a text piece by piece. However it is cut, the marks are the same.
type Text struct {
	hash  maphash.Hash
	bytes int
	next  int
	marks []Mark
}

// Add takes the next piece.
func (t *Text) Add(p []byte) {
	if t.next == 0 {
		t.hash.SetSeed(seed)
		t.next = minStep
	}
	for len(p) > 0 {
		n, _ := t.hash.Write(p[:min(len(p), t.next-t.bytes)]) // it cannot fail
		p = p[n:]
		t.bytes += n
		if t.bytes == t.next {
			t.marks = append(t.marks, Mark{t.hash.Sum64(), t.bytes})
			t.next += max(minStep, t.bytes/16)
		}
	}
}

// Join returns the Prompt that a model reads as the texts, one after the other.
func Join(model string, texts ...*Text) Prompt {
	var prompt Prompt
	before := maphash.String(seed, model)
	for _, text := range texts {
		for _, mark := range text.marks {
			prompt.Marks = append(prompt.Marks, Mark{before ^ mark.Hash, prompt.Bytes + mark.Bytes})
		}
		if text.bytes > 0 {
			before = maphash.Comparable(seed, [2]uint64{before, text.hash.Sum64()})
			prompt.Bytes += text.bytes
		}
	}
	return prompt
}
