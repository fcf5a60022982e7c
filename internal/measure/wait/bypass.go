package wait

// One odd scrape proves nothing, since a cancelled request lingers in the server. Three in a row
// turn the estimates off, and it takes twice as many clean ones to turn them on again.
const (
	suspicionPerExcess = 2
	suspicionToBypass  = 6
	maxSuspicion       = 10
)

// Bypass notices requests that reach the server without passing the proxy, which make a replay of
// our own arrivals worthless. It is not safe for concurrent use.
type Bypass struct {
	peak      int // of our requests in the server since the last scrape
	suspicion int
	seen      bool
}

// Forwarded notes how many of our requests are in the server now.
func (b *Bypass) Forwarded(count int) { b.peak = max(b.peak, count) }

// Scraped compares the server's count of its requests with ours, which is forwarded at present.
func (b *Bypass) Scraped(inServer float64, forwarded int) {
	if inServer > float64(b.peak) {
		b.suspicion = min(b.suspicion+suspicionPerExcess, maxSuspicion)
	} else {
		b.suspicion = max(b.suspicion-1, 0)
	}
	b.seen = b.suspicion >= suspicionToBypass || b.seen && b.suspicion > 0
	b.peak = forwarded
}

// Seen reports whether scrapes keep showing such requests.
func (b *Bypass) Seen() bool { return b.seen }
