package report

import (
	"cmp"
	"maps"
	"slices"

	"waitscope/internal/store/history"
)

const (
	maxEpisodes = 20
	maxHolders  = 5
)

// scrapedInterval is an episode's time, and what the scrapes inside it saw.
type scrapedInterval struct {
	history.Interval
	scrapes int32
	seen    bool
}

type listedEpisode struct {
	Episode
	line  *line
	index int // in its intervals
}

// queues gathers the episodes of every instance.
type queues struct {
	interval history.Interval
	lines    map[string]*line
	latest   *line           // nearly always the one wanted next
	worst    []listedEpisode // most waiting first
	waitedMs float64
	keys     map[string]*keyQueueing
	floods   map[string]*flood

	samples, samplesWaiting int // scrapes that had the gauge, and that showed a queue
	scrapedPeak             float64
}

// keyQueueing is a key's part in every episode.
type keyQueueing struct {
	tally
	longest example
}

// flood is the episodes in which one key's backlog kept lighter users waiting in the server.
type flood struct {
	own      tally
	othersMs float64 // all that the other keys waited
	victims  map[string]*tally
	worstMs  float64
	worst    history.Interval
}

func newQueues(interval history.Interval) *queues {
	return &queues{interval: interval, lines: map[string]*line{}, keys: map[string]*keyQueueing{}, floods: map[string]*flood{}}
}

func (q *queues) add(d *history.Digest) {
	if d.Is(history.Inference) {
		q.line(d.Instance).add(d)
	}
}

func (q *queues) line(instance string) *line {
	if q.latest == nil || q.latest.instance != instance {
		if q.latest = q.lines[instance]; q.latest == nil {
			q.latest = newLine(instance, q)
			q.lines[instance] = q.latest
		}
	}
	return q.latest
}

func entry[V any](m map[string]*V, name string) *V {
	v := m[name]
	if v == nil {
		v = new(V)
		m[name] = v
	}
	return v
}

func (q *queues) closed(l *line) {
	q.waitedMs += l.episode.WaitedMs
	for _, p := range l.active {
		p.overall.add(p.tally)
	}
	q.noteFlood(l)
	if len(q.worst) == maxEpisodes && l.episode.WaitedMs <= q.worst[maxEpisodes-1].WaitedMs {
		return
	}
	q.worst = append(q.worst, listedEpisode{Episode: l.describe(), line: l, index: len(l.intervals)})
	slices.SortStableFunc(q.worst, func(a, b listedEpisode) int { return cmp.Compare(b.WaitedMs, a.WaitedMs) })
	q.worst = q.worst[:min(len(q.worst), maxEpisodes)]
}

// noteFlood looks for a key that queued behind itself, and that others queued behind while asking
// for less than half as much. Keys that ask alike starve nobody, and a gate would not help them.
func (q *queues) noteFlood(l *line) {
	e := &l.episode
	top := slices.MaxFunc(l.active, func(a, b *party) int { return cmp.Compare(a.waited, b.waited) })
	othersMs := e.WaitedMs - top.waited
	if e.GateMs > e.WaitedMs/2 || top.causedItself < top.waited/3 || top.caused-top.causedItself < othersMs/3 {
		return
	}
	var f *flood
	var victimsMs float64
	for _, p := range l.active {
		if p.waited == 0 || p.waited > top.waited/2 {
			continue
		}
		if f = entry(q.floods, top.key); f.victims == nil {
			f.victims = map[string]*tally{}
		}
		entry(f.victims, p.key).add(p.tally)
		victimsMs += p.waited
	}
	if f == nil {
		return
	}
	f.own.add(top.tally)
	f.othersMs += othersMs
	if victimsMs > f.worstMs {
		f.worstMs, f.worst = victimsMs, l.interval
	}
}

func (l *line) describe() Episode {
	e := l.episode
	e.Instance, e.Start, e.LengthMs = l.instance, l.interval.Range().From, rounded(ms(l.interval.Length()))
	e.WaitedMs, e.GateMs, e.Holders = rounded(e.WaitedMs), rounded(e.GateMs), []history.KeyTime{}
	for _, p := range l.active {
		if p.held > 0 {
			e.Holders = append(e.Holders, history.KeyTime{Key: p.key, Requests: p.holds, HeldMs: rounded(p.held)})
		}
	}
	history.RankKeys(e.Holders)
	e.Holders = e.Holders[:min(len(e.Holders), maxHolders)]
	return e
}

func (q *queues) finishLines() {
	for _, instance := range slices.Sorted(maps.Keys(q.lines)) {
		q.lines[instance].finish()
	}
}

// addSample takes a scrape, once the lines are finished.
func (q *queues) addSample(s *history.Sample) {
	if s.Waiting == history.Unknown {
		return
	}
	q.samples++
	if s.Waiting > 0 {
		q.samplesWaiting++
		q.scrapedPeak = max(q.scrapedPeak, s.Waiting)
	}
	l := q.line(s.Instance)
	l.scraped = true
	if i := l.intervalAt(s.Time); i < len(l.intervals) && l.intervals[i].Contains(s.Time) {
		l.intervals[i].scrapes++
		l.intervals[i].seen = l.intervals[i].seen || s.Waiting > 0
	}
}

// intervalAt returns the first episode that ends after the moment. Scrapes come in order, so it is near the last.
func (l *line) intervalAt(at int64) int {
	for l.nextInterval > 0 && l.intervals[l.nextInterval-1].End > at {
		l.nextInterval--
	}
	for l.nextInterval < len(l.intervals) && l.intervals[l.nextInterval].End <= at {
		l.nextInterval++
	}
	return l.nextInterval
}

// scrapedEpisodes counts the episodes of instances whose gauge was read, and those that it missed.
func (q *queues) scrapedEpisodes() (all, unseen int, longestUnseen history.Interval) {
	for _, l := range q.lines {
		if !l.scraped {
			continue
		}
		all += len(l.intervals)
		for _, interval := range l.intervals {
			if interval.seen {
				continue
			}
			unseen++
			if interval.Length() > longestUnseen.Length() {
				longestUnseen = interval.Interval
			}
		}
	}
	return all, unseen, longestUnseen
}

func (q *queues) fill(queue *Queue) {
	for _, l := range q.lines {
		queue.Count += len(l.intervals)
	}
	if q.samples > 0 {
		scraped, unseen, _ := q.scrapedEpisodes()
		queue.Seen, queue.Unseen, queue.ScrapedPeak = scraped-unseen, &unseen, &q.scrapedPeak
	}
	queue.Episodes = []Episode{}
	for _, listed := range q.worst {
		interval := listed.line.intervals[listed.index]
		if listed.Scrapes = int(interval.scrapes); listed.line.scraped {
			listed.SeenByScrape = &interval.seen
		}
		queue.Episodes = append(queue.Episodes, listed.Episode)
	}
	slices.SortStableFunc(queue.Episodes, func(a, b Episode) int { return a.Start.Compare(b.Start) })
}

// worstRange returns the time of the episode with the most waiting, in which the key held the
// slots most if there is one.
func (q *queues) worstRange(key string) history.Range {
	if len(q.worst) == 0 {
		return history.Range{}
	}
	i := slices.IndexFunc(q.worst, func(e listedEpisode) bool { return len(e.Holders) > 0 && e.Holders[0].Key == key })
	listed := q.worst[max(0, i)]
	return listed.line.intervals[listed.index].Range()
}
