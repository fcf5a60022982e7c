package prefix

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func promptOf(model string, texts ...string) Prompt {
	parts := make([]*Text, len(texts))
	for i, text := range texts {
		parts[i] = new(Text)
		parts[i].Add([]byte(text))
	}
	return Join(model, parts...)
}

func TestCuttingChangesNoMark(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	whole := strings.Repeat("some words ", 10_000)
	var cut Text
	for rest := []byte(whole); len(rest) > 0; {
		n := min(len(rest), random.IntN(700))
		cut.Add(rest[:n])
		rest = rest[n:]
	}
	if got, want := Join("m", &cut), promptOf("m", whole); !reflect.DeepEqual(got, want) || got.Bytes != len(whole) {
		t.Errorf("got %d marks for %d bytes, want %d", len(got.Marks), got.Bytes, len(want.Marks))
	}
}

func TestLongest(t *testing.T) {
	system, turn := strings.Repeat("s", 1024), strings.Repeat("t", 2048)
	var seen Seen
	then := time.Unix(1000, 0)
	seen.Add(promptOf("m", system, turn), then)
	for name, c := range map[string]struct {
		prompt Prompt
		want   int
	}{
		"appended":                           {promptOf("m", system, turn+"more"), 3072},
		"another turn":                       {promptOf("m", system, "x"+turn), 1024},
		"a changed start":                    {promptOf("m", "x"+system, turn), 0},
		"a changed end of the system prompt": {promptOf("m", system+"x", turn), 1024},
		"another model":                      {promptOf("n", system, turn), 0},
	} {
		if got, at := seen.Longest(c.prompt); got != c.want || got > 0 && !at.Equal(then) {
			t.Errorf("%s: %d bytes at %v, want %d", name, got, at, c.want)
		}
	}
}

func TestOnlyTheLatestAreKept(t *testing.T) {
	var seen Seen
	for i := range uint64(3 * generation) {
		seen.Add(Prompt{Marks: []Mark{{i, 1}}}, time.Unix(1000, 0))
	}
	oldest, _ := seen.Longest(Prompt{Marks: []Mark{{0, 1}}})
	recent, _ := seen.Longest(Prompt{Marks: []Mark{{2 * generation, 1}}})
	if kept := len(seen.newer) + len(seen.older); oldest != 0 || recent != 1 || kept > 2*generation {
		t.Errorf("the oldest gives %d and a recent one %d, with %d kept", oldest, recent, kept)
	}
}

func TestTheTailHasTheEndOfThePreviousTurn(t *testing.T) {
	system, turn := strings.Repeat("s", 200_000), strings.Repeat("t", 600)
	before, after := promptOf("m", system+turn), promptOf("m", system+turn+strings.Repeat("u", 4000))
	end := before.Tail[len(before.Tail)-1]
	if end.Bytes <= len(system) || !slices.Contains(after.Tail, end) || len(after.Tail) > tailMarks {
		t.Errorf("the turn ends at %v, and the next one's tail is %v", end, after.Tail)
	}
	if other := promptOf("m", system+strings.Repeat("x", 4000)); slices.Contains(other.Tail, end) {
		t.Error("another conversation has the same end")
	}
}
