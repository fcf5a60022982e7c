package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"waitscope/internal/store/history"
)

// maxCauses bounds a count by key, error type or model. Real ones are a handful.
const maxCauses = 1000

// counts is how often each name came up.
type counts map[string]*int

func (c *counts) add(name string) {
	if *c == nil {
		*c = counts{}
	}
	if len(*c) < maxCauses || (*c)[name] != nil {
		*entry(*c, name)++
	}
}

func (c counts) commonest() (string, int) {
	name, count := largest(c, func(count *int) float64 { return float64(*count) })
	return name, *count
}

// largest returns the name whose value measures the most, and of equals the first in order.
func largest[V any](values map[string]*V, measure func(*V) float64) (string, *V) {
	if len(values) == 0 {
		return "", new(V)
	}
	name := slices.MaxFunc(slices.Sorted(maps.Keys(values)), func(a, b string) int {
		return cmp.Compare(measure(values[a]), measure(values[b]))
	})
	return name, values[name]
}

// incidents counts requests of one kind, with a time for each.
type incidents struct {
	total
	worst  example
	causes counts
}

func (n *incidents) add(d *history.Digest, amount time.Duration, cause string) {
	n.total.add(amount)
	n.worst.offer(d, max(1, amount))
	n.causes.add(cause)
}

func (n *incidents) mean() float64 { return n.ms / float64(n.count) }

// finding points at the worst of the incidents, and adds their figures to the given ones.
func (n *incidents) finding(kind string, own figures, text, advice string) *Finding {
	own["count"], own["total_ms"], own["longest_ms"] = float64(n.count), n.ms, ms(n.worst.amount)
	return &Finding{
		Kind: kind, Text: text, Advice: advice, Figures: own, RequestID: n.worst.id, Range: n.worst.interval.Range(),
	}
}

// mostlyFrom says whose the incidents were, for those counted by key.
func (n *incidents) mostlyFrom() (key, words string) {
	key, count := n.causes.commonest()
	if count == n.count {
		return key, "from " + keyName(key)
	}
	return key, fmt.Sprintf("%d of them from %s", count, keyName(key))
}
