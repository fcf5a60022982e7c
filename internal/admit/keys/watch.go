package keys

import (
	"fmt"
	"slices"
)

// WatchLimits calls notify now, and whenever the keys have been read anew, with the priority and
// limits of each key that has any. notify must not block.
func (r *Ring) WatchLimits(notify func(limits map[string]string)) {
	r.changing.Lock()
	defer r.changing.Unlock()
	r.onLimits = notify
	r.tellLimits()
}

func (r *Ring) tellLimits() {
	if r.onLimits == nil {
		return
	}
	limits := map[string]string{}
	for _, entry := range slices.Concat(r.fixed, r.stored) {
		add := func(name string, value int64) {
			if value != 0 {
				limits[name+" of "+entry.Name] = fmt.Sprint(value)
			}
		}
		add("priority", int64(entry.Priority))
		add("requests_per_minute", int64(entry.RequestsPerMinute))
		add("tokens_per_day", entry.TokensPerDay)
		add("max_concurrent", int64(entry.MaxConcurrent))
	}
	r.onLimits(limits)
}
