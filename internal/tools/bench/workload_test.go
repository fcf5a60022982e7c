package bench

import (
	"math"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func someWorkload() Workload {
	return Workload{Rounds: 1, Warmup: 1, MaxTokens: 4, PromptWords: 20, Seed: 1, Timeout: time.Minute}
}

func TestCheck(t *testing.T) {
	for want, change := range map[string]func(*Workload){
		"--clients is 0":  func(w *Workload) { w.Clients = []int{1, 0} },
		"--rate is NaN":   func(w *Workload) { w.Rates = []float64{math.NaN()} },
		"is one number":   func(w *Workload) { w.Rates, w.Clients = []float64{1}, []int{1, 2} },
		"at most 200000":  func(w *Workload) { w.Count, w.Rounds = 100_000, 3 },
		"--max-tokens is": func(w *Workload) { w.MaxTokens = -1 },
	} {
		w := someWorkload()
		change(&w)
		if err := w.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestParsePrompts(t *testing.T) {
	got, err := ParsePrompts([]byte("[INST] plain\r\n\r\n{\"prompt\":\"a\\nb\"}\n" + `{"messages":[{"role":"system","content":"s"},{"role":"user","content":"u"}]}`))
	want := []Prompt{{{"user", "[INST] plain"}}, {{"user", "a\nb"}}, {{"system", "s"}, {"user", "u"}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	for text, want := range map[string]string{
		" \n": "no prompt", "ok\n{\"text\":\"private\"}": "line 2 starts with {", "[\n\"private\"\n]": "JSON list", "private \xff": "not UTF-8",
	} {
		if _, err := ParsePrompts([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "private") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParsePrompts(f *testing.F) {
	f.Add([]byte("a\n{\"messages\":[{}]}\n{\"prompt\":\"b\"}"))
	f.Fuzz(func(t *testing.T, text []byte) {
		prompts, _ := ParsePrompts(text)
		for _, prompt := range prompts {
			if len(prompt) == 0 {
				t.Error("a prompt has no message")
			}
		}
	})
}

func TestTheSeedDecidesAllOfAPromptButItsTag(t *testing.T) {
	split := func(seed uint64) (tag, rest string) {
		w := someWorkload()
		w.Seed = seed
		tag, rest, _ = strings.Cut(newPromptSource(&w).prompt(3)[0].Content, " ")
		return tag, rest
	}
	tag, text := split(1)
	tagAgain, textAgain := split(1)
	_, other := split(2)
	if tag == tagAgain || text != textAgain || text == other || len(strings.Fields(text)) != 20 {
		t.Errorf("seed 1 gave %s %q and %s %q; seed 2 gave %q", tag, text, tagAgain, textAgain, other)
	}
}

func TestArrivalsArePoissonAndDoNotWaitForTheServer(t *testing.T) {
	schedule := func(load Load, service time.Duration) (dues []time.Duration, latest time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			start := time.Now()
			dues = make([]time.Duration, 2000)
			drive(t.Context(), load, len(dues), 1, func(index int, due time.Time) {
				mu.Lock()
				dues[index], latest = due.Sub(start), max(latest, time.Since(due))
				mu.Unlock()
				time.Sleep(service)
			})
		})
		return dues, latest
	}
	dues, latest := schedule(Load{Rate: 10}, time.Minute)
	short := 0
	for i := 1; i < len(dues); i++ {
		if dues[i]-dues[i-1] < 100*time.Millisecond {
			short++
		}
	}
	// Of exponential gaps, 1 - 1/e are shorter than the mean.
	if length := dues[len(dues)-1].Seconds(); latest != 0 || math.Abs(length-200) > 15 || math.Abs(float64(short)/2000-0.632) > 0.04 {
		t.Errorf("%v s long, %d short gaps, and up to %v late", length, short, latest)
	}
	capped, latest := schedule(Load{Rate: 10, Clients: 1}, time.Second)
	if !reflect.DeepEqual(capped, dues) || latest < 1700*time.Second {
		t.Errorf("a cap should make requests late without moving their due times; the latest was %v", latest)
	}
}
