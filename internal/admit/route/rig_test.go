package route

import (
	"slices"
	"strings"
	"testing"
	"time"

	"waitscope/internal/measure/known"
	"waitscope/internal/measure/prefix"
)

// rig is a Router before made-up servers. A token is 4 bytes.
type rig struct {
	*Router
	t          testing.TB
	now        time.Time
	candidates []Candidate
	perToken   map[string]time.Duration // a millisecond unless set
	decode     time.Duration
	placed     map[*Request]string
}

func newRig(t testing.TB, slots int, names ...string) *rig {
	r := &rig{
		Router: New(), t: t, now: time.Unix(1000, 0), decode: 2 * time.Second,
		perToken: map[string]time.Duration{}, placed: map[*Request]string{},
	}
	for _, name := range names {
		r.candidates = append(r.candidates, Candidate{Name: name, Limit: slots, Slots: slots, Loaded: true})
		r.perToken[name] = time.Millisecond
	}
	return r
}

func (r *rig) candidate(name string) *Candidate {
	return &r.candidates[slices.IndexFunc(r.candidates, func(c Candidate) bool { return c.Name == name })]
}

// text returns that many tokens, which differ from those of any other name.
func text(name string, tokens int) string { return strings.Repeat(name+" ", 4*tokens)[:4*tokens] }

func (r *rig) request(parts ...string) *Request {
	var whole prefix.Text
	whole.Add([]byte(strings.Join(parts, "")))
	prompt := prefix.Join("m", &whole)
	return &Request{Model: "m", Prompt: prompt, Tokens: int64(prompt.Bytes / 4), Arrived: r.now}
}

func (r *rig) pick(request *Request) Choice { return r.pickAmong(request, r.candidates) }

func (r *rig) pickAmong(request *Request, candidates []Candidate) Choice {
	choice := r.Pick(request, candidates, r.now)
	if choice.Name != "" {
		r.candidate(choice.Name).Used++
		r.placed[request] = choice.Name
	}
	return choice
}

func (r *rig) put(name string, request *Request) *Request {
	r.t.Helper()
	if choice := r.pickAmong(request, []Candidate{*r.candidate(name)}); choice != (Choice{Name: name, Reason: OnlyOne}) {
		r.t.Fatalf("with only %s to choose, got %+v", name, choice)
	}
	return request
}

func (r *rig) end(request *Request, result Result) {
	if name, ok := r.placed[request]; ok {
		r.candidate(name).Used--
		delete(r.placed, request)
	}
	r.Ended(request, result, r.now)
}

// serve lets a placed request run to its end.
func (r *rig) serve(request *Request, cached int64) {
	prefill := time.Duration(request.Tokens-cached) * r.perToken[r.placed[request]]
	r.Started(request, r.now.Add(prefill))
	r.now = r.now.Add(prefill + r.decode)
	r.end(request, Result{
		Served: true, Input: known.Of(request.Tokens), Cached: known.Of(cached), Output: known.Of(int64(100)),
		Prefill: known.Of(prefill), Decode: known.Of(r.decode),
	})
}

// teach shows the Router each server's speed.
func (r *rig) teach() *rig {
	for _, c := range r.candidates {
		r.serve(r.put(c.Name, r.request(text("lesson "+c.Name, 1000))), 0)
	}
	r.now = r.now.Add(time.Minute)
	return r
}

// fill takes each of a server's slots with a reply that has just begun.
func (r *rig) fill(name string) (requests []*Request) {
	for r.candidate(name).isFree() {
		request := r.put(name, r.request("hi"))
		r.Started(request, r.now)
		requests = append(requests, request)
	}
	return requests
}

// want checks a choice, and takes it back.
func (r *rig) want(request *Request, name, reason string) {
	r.t.Helper()
	if got := r.pick(request); got != (Choice{Name: name, Reason: reason}) {
		r.t.Errorf("got %+v, want %s for %s", got, name, reason)
	}
	r.end(request, Result{})
}

// wantAlways is want, often enough that a tie would show.
func (r *rig) wantAlways(prompt, name, reason string) {
	r.t.Helper()
	for range len(r.candidates) {
		r.want(r.request(prompt), name, reason)
	}
}
