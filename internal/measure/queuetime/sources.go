package queuetime

const tallied = 100

// Source is where a request's queue time came from.
type Source string

// The sources, best first.
const (
	SourceReply    Source = "reply"
	SourceSpans    Source = "spans"
	SourceEstimate Source = "estimate"
	SourceNone     Source = "none"
)

// Sources counts the last 100 requests by the source of their queue time.
type Sources struct {
	Source    Source `json:"source"` // the commonest; none before any request
	Reply     int    `json:"reply"`
	Spans     int    `json:"spans"`
	Estimated int    `json:"estimated"`
	Unknown   int    `json:"unknown"`
}

// tally is a ring of the latest sources.
type tally struct {
	latest [tallied]Source
	next   int
}

func (t *tally) add(source Source) { t.latest[t.next], t.next = source, (t.next+1)%tallied }

func (t *tally) sources() Sources {
	counts := map[Source]int{}
	for _, source := range t.latest {
		counts[source]++
	}
	commonest := SourceNone
	for _, source := range []Source{SourceEstimate, SourceSpans, SourceReply} {
		if counts[source] >= max(1, counts[commonest]) {
			commonest = source
		}
	}
	return Sources{commonest, counts[SourceReply], counts[SourceSpans], counts[SourceEstimate], counts[SourceNone]}
}
