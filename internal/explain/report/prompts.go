package report

import (
	"time"

	"waitscope/internal/store/history"
)

const (
	longPrompt = 1024 // tokens
	// minLostTokens is how much of a repeated prompt must have been read again for that to matter.
	minLostTokens = 256
	// recentRequests is how far back a server's requests are searched for who evicted a prompt.
	recentRequests = 128
)

// prompts is what the server's prompt cache did.
type prompts struct {
	long         int       // prompts whose cached tokens are known
	cacheUnknown incidents // long prompts where they are not
	misses       cacheMisses
	untold       int // of the misses, those of which it is not known whether they repeated a prompt
	unkept       int // of the misses, repeats that nothing had come between

	evicted   cacheMisses
	evictions map[eviction]int

	keysSeen  map[string]bool // with a long prompt
	instances map[string]*history.Servers[recent]
}

// cacheMisses are counted by key, with the time spent on the prompt.
type cacheMisses struct {
	incidents
	tokens     int64
	upperBound bool // the time includes queueing
}

func (m *cacheMisses) add(d *history.Digest, spent time.Duration, tokens int64) {
	m.incidents.add(d, spent, d.Key)
	m.tokens += tokens
	m.upperBound = m.upperBound || d.Prefill < 0
}

// eviction is whose prompt was pushed out, and by whose.
type eviction struct{ of, by string }

// recent is a ring of the latest requests that one server worked on.
type recent struct {
	requests [recentRequests]servedRequest
	count    int
}

type servedRequest struct {
	key             string
	arrival, tokens int64
	inSlot          history.Interval
}

// predecessors is what a server did between a prompt and its repeat.
type predecessors struct {
	stillRunning bool // the first was not over when the repeat began, so its cache was in use
	complete     bool // the first was found, and so was everything since
	between      bool
	largestKey   string // of those between: another key's if there is one
}

func (r *recent) before(repeat *history.Digest) (found predecessors) {
	const clockError = int64(2 * time.Millisecond)
	original, began := repeat.Arrival-int64(repeat.RepeatedAge), repeat.InSlot().Start
	var largest int64
	for i := r.count - 1; i >= max(0, r.count-recentRequests); i-- {
		other := &r.requests[i%recentRequests]
		if other.arrival <= original+clockError {
			found.complete = other.arrival >= original-clockError
			found.stillRunning = found.complete && other.inSlot.End > began+int64(50*time.Millisecond)
			break
		}
		size := other.tokens + 1
		if other.key != repeat.Key {
			size <<= 20
		}
		if other.inSlot.Start < began && size > largest {
			found.between, found.largestKey, largest = true, other.key, size
		}
	}
	return found
}

func (p *prompts) add(d *history.Digest, inRange bool) {
	if d.Is(history.NotServed) {
		return
	}
	if p.instances == nil {
		p.instances, p.keysSeen, p.evictions = map[string]*history.Servers[recent]{}, map[string]bool{}, map[eviction]int{}
	}
	server, _ := entry(p.instances, d.Instance).Of(d)
	served := &server.Value
	if inRange && d.InputTokens >= minLostTokens {
		p.judge(d, served)
	}
	served.requests[served.count%recentRequests] = servedRequest{
		key: d.Key, arrival: d.Arrival, tokens: max(0, d.InputTokens), inSlot: d.InSlot(),
	}
	served.count++
}

// judge tells a prompt that lost its cache from one whose start is new.
func (p *prompts) judge(d *history.Digest, served *recent) {
	long, spent := d.InputTokens >= longPrompt, max(d.Prefill, d.QueueAndPrefill)
	if d.CachedTokens == history.Unknown {
		if long && d.Prefill >= 0 {
			p.cacheUnknown.add(d, d.Prefill, d.Key)
		}
		return
	}
	firstOfKey := long && !p.keysSeen[d.Key]
	if long {
		p.long++
		p.keysSeen[d.Key] = true
	}
	if spent < 0 || d.Is(history.ColdStart) {
		return
	}
	repeated := d.InputTokens * max(0, d.RepeatedPerMille) / 1000
	lost := repeated - d.CachedTokens
	isRepeat := lost >= minLostTokens && lost >= d.InputTokens/3
	if isRepeat {
		found := served.before(d)
		if found.stillRunning {
			return
		}
		if found.between || !found.complete {
			p.addEviction(d, found, time.Duration(float64(spent)*share(lost, d.InputTokens-d.CachedTokens)), lost)
			return
		}
	}
	switch {
	case !long || d.CachedTokens >= d.InputTokens/5:
		return
	case isRepeat:
		p.unkept++
	case d.RepeatedPerMille == history.Unknown:
		p.untold++
	case firstOfKey:
		return // nothing could have been cached
	}
	p.misses.add(d, spent, d.InputTokens-d.CachedTokens)
}

func (p *prompts) addEviction(d *history.Digest, found predecessors, spent time.Duration, lost int64) {
	p.evicted.add(d, spent, lost)
	pair := eviction{of: d.Key, by: found.largestKey}
	if found.between && (len(p.evictions) < maxCauses || p.evictions[pair] > 0) {
		p.evictions[pair]++
	}
}
