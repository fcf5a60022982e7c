package scrape

import (
	"context"
	"errors"
	"time"
)

const (
	// A page that looks like a restart is read this many times more. One server does not restart
	// again so soon, whereas a balancer moves on to the next.
	rereads = 8
	// A balancer may stay with one server for a while. It still gives itself away by this many
	// changes in a minute with no outage between them.
	changesInAMinute = 4
	// balancedFor is how long the address counts as a balancer's after the last change.
	balancedFor = 10 * time.Minute
)

var errBalanced = errors.New("the scrapes seem to come from several servers behind one address, so their figures " +
	"are left out: list the servers in --upstreams, or else set --max-concurrent and --server-slots for all together")

// balancer tells several servers behind one address from one that restarts.
type balancer struct {
	until   time.Time // zero unless it is taken for one
	changes []time.Time
}

// note takes a page's signs, and reports whether the address is a balancer's.
func (b *balancer) note(changed, changedAgain bool, now time.Time) bool {
	if changed {
		b.changes = append(b.changes[max(0, len(b.changes)-changesInAMinute+1):], now)
	}
	often := len(b.changes) == changesInAMinute && now.Sub(b.changes[0]) < time.Minute
	switch {
	case changedAgain, changed && (often || now.Before(b.until)):
		b.until = now.Add(balancedFor)
	case !now.Before(b.until):
		b.until = time.Time{}
	}
	return !b.until.IsZero()
}

// needsRereads is true for a page that looks like a restart, and when a balancer has long shown no change.
func (t *target) needsRereads(page *reading) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.ledger.pages[""]
	switch {
	case page.err != nil || before == nil:
		return false
	case !t.balancer.until.IsZero():
		return !page.at.Before(t.balancer.until)
	}
	return before.starts.showsRestart(cumulatives(page.families, &page.figures), page.marker)
}

// changesAgain reads the page afresh, and reports whether that looks like yet another restart.
func (t *target) changesAgain(ctx context.Context, of *kind) bool {
	var seen starts
	for range rereads {
		page := t.reader.read(ctx, of, "")
		if page.err != nil {
			return false
		}
		if seen.stamp(cumulatives(page.families, &page.figures), page.marker, page.at) {
			return true
		}
	}
	return false
}
