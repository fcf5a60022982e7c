package report

import (
	"math"
	"math/bits"
	"slices"
	"time"

	"waitscope/internal/store/history"
)

const (
	// maxExact is how many times are kept whole. Beyond it they are counted in buckets.
	maxExact = 10000
	// Each doubling has 2^7 buckets, so a bucket's middle is within 0.4% of all in it.
	bucketBits = 7
)

// times collects durations for their percentiles. The zero value is empty.
type times struct {
	count   int
	longest time.Duration
	exact   []time.Duration
	buckets []uint32
}

// add passes over history.Unknown.
func (t *times) add(d time.Duration) {
	if d < 0 {
		return
	}
	t.count++
	t.longest = max(t.longest, d)
	if t.count <= maxExact {
		t.exact = append(t.exact, d)
		return
	}
	if t.buckets == nil {
		t.buckets = make([]uint32, 64<<bucketBits)
		for _, early := range t.exact {
			t.buckets[bucketOf(early)]++
		}
		t.exact = nil
	}
	t.buckets[bucketOf(d)]++
}

func bucketOf(d time.Duration) int {
	shift := max(0, bits.Len64(uint64(d))-bucketBits-1)
	return shift<<bucketBits + int(d>>shift)
}

func middleOf(bucket int) time.Duration {
	shift := max(0, bucket>>bucketBits-1)
	return time.Duration(bucket-shift<<bucketBits)<<shift + 1<<shift/2
}

func (t *times) at(percent int) float64 {
	rank := (t.count*percent + 99) / 100
	if t.buckets == nil {
		return ms(t.exact[rank-1])
	}
	bucket := 0
	for ; rank > int(t.buckets[bucket]); bucket++ {
		rank -= int(t.buckets[bucket])
	}
	return rounded(ms(min(middleOf(bucket), t.longest)))
}

// percentiles returns nil if there are no times.
func (t *times) percentiles() *Percentiles {
	if t.count == 0 {
		return nil
	}
	slices.Sort(t.exact)
	return &Percentiles{
		Count: t.count, P50: t.at(50), P90: t.at(90), P95: t.at(95), P99: t.at(99),
		Max: ms(t.longest), Approximate: t.buckets != nil,
	}
}

func ms(d time.Duration) float64 { return history.Milliseconds(d) }

// rounded cuts the noise of summing from a figure: Records have three decimals.
func rounded(figure float64) float64 { return math.Round(figure*1000) / 1000 }

func share[N int | int64 | float64](part, whole N) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

// example is the request with the most of something, for a finding to point at.
type example struct {
	id, key  string
	amount   time.Duration
	interval history.Interval
}

func (e *example) offer(d *history.Digest, amount time.Duration) {
	if amount > e.amount {
		*e = exampleOf(d, amount)
	}
}

func exampleOf(d *history.Digest, amount time.Duration) example {
	return example{id: d.ID, key: d.Key, amount: amount, interval: history.Interval{Start: d.Arrival, End: d.End()}}
}
