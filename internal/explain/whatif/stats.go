package whatif

import (
	"math"
	"slices"
	"sort"
)

// sorted sorts in place.
func sorted(values []float64) []float64 {
	slices.Sort(values)
	return values
}

// quantile goes by nearest rank, and is 0 without values.
func quantile(sorted []float64, share float64) float64 {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[max(0, int(math.Ceil(share*float64(len(sorted))))-1)]
}

func spread(sorted []float64) float64 { return quantile(sorted, 0.75) - quantile(sorted, 0.25) }

// mean is 0 without values.
func mean(values []float64) float64 {
	var sum float64
	for _, value := range values {
		sum += value
	}
	return sum / float64(max(1, len(values)))
}

// upTo counts the values that are at most limit.
func upTo(sorted []float64, limit float64) int {
	return sort.Search(len(sorted), func(i int) bool { return sorted[i] > limit })
}

// mostAtOnce takes the sorted starts and ends of some stretches of time.
func mostAtOnce(starts, ends []float64) (most int) {
	ended := 0
	for i, start := range starts {
		for ended < len(ends) && ends[ended] <= start {
			ended++
		}
		most = max(most, i+1-ended)
	}
	return most
}

// line is a weighted least-squares fit of y to x.
type line struct{ points, weight, x, y, xx, xy, yy float64 }

func (l *line) add(x, y, weight float64) {
	l.points, l.weight, l.x, l.y = l.points+1, l.weight+weight, l.x+weight*x, l.y+weight*y
	l.xx, l.xy, l.yy = l.xx+weight*x*x, l.xy+weight*x*y, l.yy+weight*y*y
}

func (l *line) means() (x, y float64) { return l.x / l.weight, l.y / l.weight }

// solve returns the slope with its standard error, which is infinite if x hardly varies, and the
// standard deviation of y around the line.
func (l *line) solve() (slope, slopeError, scatter float64) {
	const leastScatter = 0.002 // of y; no clock is better
	x, y := l.means()
	varX, varY, covariance := l.xx/l.weight-x*x, l.yy/l.weight-y*y, l.xy/l.weight-x*y
	if l.points < 4 || varX < 1e-4 {
		return 0, math.Inf(1), math.Sqrt(max(0, varY))
	}
	slope = covariance / varX
	scatter = math.Sqrt(max(0, varY-slope*covariance))
	return slope, max(scatter, leastScatter*y) / math.Sqrt(varX*(l.points-2)), scatter
}
