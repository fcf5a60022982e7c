package human

import "time"

// wallClock returns what the clocks in t's zone show, as a time in UTC. Days and months are added to
// that, since there every day has every hour.
func wallClock(t time.Time) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), time.UTC)
}

// onDay returns the date's day with the clock's time of day, as a wall clock.
func onDay(date, clock time.Time) time.Time {
	return time.Date(date.Year(), date.Month(), date.Day(), clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), time.UTC)
}

// firstAt returns when the zone's clocks first reach a wall clock's time. time.Date may go either
// way where summer time skips or repeats that time, and so begin a day on the evening before.
func firstAt(wall time.Time, zone *time.Location) time.Time {
	byOffsetOf := func(near time.Time) time.Time {
		_, offset := near.In(zone).Zone()
		return wall.Add(-time.Duration(offset) * time.Second).In(zone)
	}
	byEarlier, byLater := byOffsetOf(wall.Add(-day)), byOffsetOf(wall.Add(day))
	for _, at := range []time.Time{byEarlier, byLater} {
		if wallClock(at).Equal(wall) {
			return at
		}
	}
	jump, _ := byEarlier.ZoneBounds()
	return jump
}
