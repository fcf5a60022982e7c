// Package prefix tells how much of a prompt's start was seen before. It keeps hashes under a seed
// that dies with the process, and never text.
package prefix

import (
	"hash/maphash"
	"slices"
)

// Marks are this far apart, or up to a sixteenth of the length so far if that is more. So a megabyte
// has about a hundred, and any length is known to within that share.
const minStep = 256

// tailMarks is the most marks in a Prompt's Tail.
const tailMarks = 32

var seed = maphash.MakeSeed()

// Mark stands for a prompt's first Bytes.
type Mark struct {
	Hash  uint64
	Bytes int
}

// Prompt is a prompt's marks, shortest first, and its whole length.
type Prompt struct {
	Marks []Mark
	// Tail fills the gaps between the last Marks, to one every 256 bytes. It finds where a conversation's
	// previous turn ended, which Marks can miss after a long system prompt.
	Tail  []Mark
	Bytes int
}

// Text takes a text piece by piece. However it is cut, the marks are the same.
type Text struct {
	hash  maphash.Hash
	bytes int
	next  int
	marks []Mark
	tail  []Mark // the latest tailMarks at least
}

// Add takes the next piece.
func (t *Text) Add(p []byte) {
	if t.next == 0 {
		t.hash.SetSeed(seed)
		t.next = minStep
	}
	for len(p) > 0 {
		n, _ := t.hash.Write(p[:min(len(p), minStep-t.bytes%minStep)]) // it cannot fail
		p = p[n:]
		t.bytes += n
		if t.bytes%minStep == 0 {
			t.mark()
		}
	}
}

func (t *Text) mark() {
	mark := Mark{t.hash.Sum64(), t.bytes}
	if t.bytes == t.next {
		t.marks = append(t.marks, mark)
		t.next += minStep * max(1, t.bytes/16/minStep)
		return
	}
	if len(t.tail) == 2*tailMarks {
		t.tail = append(t.tail[:0], t.tail[tailMarks:]...)
	}
	t.tail = append(t.tail, mark)
}

// Join returns the Prompt that a model reads as the texts, one after the other.
func Join(model string, texts ...*Text) Prompt {
	var prompt Prompt
	before := maphash.String(seed, model)
	for _, text := range texts {
		if text.bytes == 0 {
			continue
		}
		prompt.Marks = appendAfter(prompt.Marks, text.marks, Mark{before, prompt.Bytes})
		prompt.Tail = appendAfter(prompt.Tail[:0], text.tail[max(0, len(text.tail)-tailMarks):], Mark{before, prompt.Bytes})
		before = maphash.Comparable(seed, [2]uint64{before, text.hash.Sum64()})
		prompt.Bytes += text.bytes
	}
	return prompt
}

// appendAfter appends a text's marks as they are when it follows start.
func appendAfter(to, marks []Mark, start Mark) []Mark {
	to = slices.Grow(to, len(marks))
	for _, mark := range marks {
		to = append(to, Mark{start.Hash ^ mark.Hash, start.Bytes + mark.Bytes})
	}
	return to
}
