package bench

import (
	"slices"
	"time"
)

// kneeShare is how near its best the throughput must be to count as no longer growing.
const kneeShare = 0.9

// Sweep is where throughput stops growing, among the levels at which no request failed.
type Sweep struct {
	// Knee is the lightest load that reaches kneeShare of the best throughput. It is nil if only the
	// heaviest does, since a heavier one might give more still.
	Knee                *Load   `json:"knee,omitempty"`
	KneeTokensPerSecond float64 `json:"knee_tokens_per_second,omitempty"`
	BestTokensPerSecond float64 `json:"best_tokens_per_second"`
}

// SLO is the heaviest load under which no request failed and the p95 TTFT met a target.
type SLO struct {
	TTFTMs float64 `json:"ttft_p95_ms"`
	Most   *Load   `json:"most,omitempty"` // nil if none did
}

// sweepOf needs the throughput of two such levels at least.
func sweepOf(levels []Level) *Sweep {
	levels = slices.DeleteFunc(slices.Clone(levels), func(l Level) bool { return !inSweep(l) })
	if len(levels) < 2 {
		return nil
	}
	var sweep Sweep
	for _, level := range levels {
		sweep.BestTokensPerSecond = max(sweep.BestTokensPerSecond, *level.TokensPerSecond)
	}
	for _, level := range levels[:len(levels)-1] {
		if *level.TokensPerSecond >= kneeShare*sweep.BestTokensPerSecond {
			sweep.Knee, sweep.KneeTokensPerSecond = &level.Load, *level.TokensPerSecond
			break
		}
	}
	return &sweep
}

func inSweep(level Level) bool { return level.TokensPerSecond != nil && level.Failed == 0 }

func sloOf(levels []Level, target time.Duration) *SLO {
	if target == 0 {
		return nil
	}
	slo := &SLO{TTFTMs: milliseconds(target)}
	for _, level := range levels {
		if slo.metBy(level) {
			slo.Most = &level.Load
		}
	}
	return slo
}

func (s *SLO) metBy(level Level) bool {
	return level.Failed == 0 && level.TTFT != nil && level.TTFT.P95 <= s.TTFTMs
}
