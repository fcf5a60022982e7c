package bench

import (
	"math"
	"slices"
)

func mean(values []float64) float64 {
	total := 0.0
	for _, value := range values {
		total += value
	}
	return total / float64(len(values))
}

// trimmed is a sample's mean without its outer fifths, so that one disturbed round can neither
// raise an alarm nor hide one.
type trimmed struct {
	mean     float64
	variance float64 // of that mean; NaN for a single value
	freedom  float64
}

// trim follows Yuen (1974): the variance comes from the sample with its outer values pulled in.
func trim(values []float64) trimmed {
	sorted := slices.Sorted(slices.Values(values))
	cut := len(sorted) / 5
	kept := slices.Clone(sorted[cut : len(sorted)-cut])
	for i, value := range sorted {
		sorted[i] = min(max(value, kept[0]), kept[len(kept)-1])
	}
	centre, squares := mean(sorted), 0.0
	for _, value := range sorted {
		squares += (value - centre) * (value - centre)
	}
	n := float64(len(kept))
	return trimmed{mean: mean(kept), variance: squares / (n * (n - 1)), freedom: n - 1}
}

// margin is how far chance alone may move the difference of two means in one direction, except
// with the given risk. The samples need not have the same spread.
func margin(a, b trimmed, risk float64) float64 {
	variance := a.variance + b.variance
	if variance == 0 {
		return 0
	}
	freedom := variance * variance / (a.variance*a.variance/a.freedom + b.variance*b.variance/b.freedom)
	return studentQuantile(risk, freedom) * math.Sqrt(variance)
}

// studentQuantile returns the t that is exceeded with probability tail. With t = √freedom·tan(θ),
// the density is proportional to cos(θ)^(freedom−1), which is easy to add up over a quarter turn.
func studentQuantile(tail, freedom float64) float64 {
	const steps = 20_000
	const width = math.Pi / 2 / steps
	var area [steps]float64
	total := 0.0
	for i := range area {
		total += math.Pow(math.Cos((float64(i)+0.5)*width), freedom-1)
		area[i] = total
	}
	at, _ := slices.BinarySearch(area[:], total*(1-2*tail))
	return math.Sqrt(freedom) * math.Tan((float64(at)+0.5)*width)
}
