package scrape

// Since returns how much the counter grew after an earlier reading, and whether it was reset in
// between. After a reset the growth is all that it has counted since, which may leave some out.
func (t Total) Since(before Total) (growth float64, reset bool) {
	if !t.Start.Equal(before.Start) || t.Value < before.Value {
		return t.Value, true
	}
	return t.Value - before.Value, false
}

// Since returns the durations added after an earlier reading. A reset is as for a Total.
func (t Timing) Since(before Timing) (growth Timing, reset bool) {
	_, reset = Total{float64(t.Count), t.Start}.Since(Total{float64(before.Count), before.Start})
	if reset {
		return t, true
	}
	return Timing{Seconds: t.Seconds - before.Seconds, Count: t.Count - before.Count, Start: t.Start}, false
}
