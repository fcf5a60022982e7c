package wait

import "time"

const peakSeconds = 60

// Level is a count that changes on events, with its peak and its integral over time, so that a
// queue which forms and drains between two readings still shows. Its clock is any monotonic one
// that starts near zero. It is not safe for concurrent use.
type Level struct {
	count    int
	at       time.Duration
	integral time.Duration
	peaks    [peakSeconds + 1]int // by second; one more, since the newest second is not whole
}

// Count returns the present count.
func (l *Level) Count() int { return l.count }

// Set changes the count.
func (l *Level) Set(count int, now time.Duration) {
	l.advance(now)
	l.count = count
	peak := &l.peaks[int(l.at/time.Second)%len(l.peaks)]
	*peak = max(*peak, count)
}

// Read returns the count, its highest value in the last minute, and its integral.
func (l *Level) Read(now time.Duration) (count, peak int, integral time.Duration) {
	l.advance(now)
	for _, second := range l.peaks {
		peak = max(peak, second)
	}
	return l.count, peak, l.integral
}

func (l *Level) advance(now time.Duration) {
	if now <= l.at {
		return
	}
	l.integral += time.Duration(l.count) * (now - l.at)
	last := int(now / time.Second)
	for second := max(int(l.at/time.Second)+1, last-peakSeconds); second <= last; second++ {
		l.peaks[second%len(l.peaks)] = l.count
	}
	l.at = now
}
