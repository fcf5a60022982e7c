package human

import (
	"testing"
	"time"
	_ "time/tzdata"
)

func TestDaysAndMonthsAreWholeWhereTheClocksChange(t *testing.T) {
	for _, c := range []struct{ zone, now, text, from, to string }{
		// Midnight is skipped.
		{"America/Santiago", "", "2026-09-06", "2026-09-06T04:00:00Z", "2026-09-07T03:00:00Z"},
		{"America/Santiago", "", "2026-09-05", "2026-09-05T04:00:00Z", "2026-09-06T04:00:00Z"},
		{"America/Santiago", "2026-09-07T03:30:00Z", "yesterday", "2026-09-06T04:00:00Z", "2026-09-07T03:00:00Z"},
		{"Asia/Beirut", "", "2026-03-29", "2026-03-28T22:00:00Z", "2026-03-29T21:00:00Z"},
		{"America/Asuncion", "", "2023-10", "2023-10-01T04:00:00Z", "2023-11-01T03:00:00Z"},
		{"America/Asuncion", "2023-10-31T12:00:00Z", "last month", "2023-09-01T04:00:00Z", "2023-10-01T04:00:00Z"},
		// Midnight comes twice.
		{"America/Havana", "", "Nov 2026", "2026-11-01T04:00:00Z", "2026-12-01T05:00:00Z"},
		{"Atlantic/Azores", "", "2026-10-25", "2026-10-25T00:00:00Z", "2026-10-26T01:00:00Z"},

		{"Europe/Berlin", "", "2026-12 UTC", "2026-12-01T00:00:00Z", "2027-01-01T00:00:00Z"},
		{"UTC", "2026-03-31T12:00:00Z", "Last Month", "2026-02-01T00:00:00Z", "2026-03-01T00:00:00Z"},
		{"UTC", "2026-01-31T12:00:00Z", "this month", "2026-01-01T00:00:00Z", "2026-02-01T00:00:00Z"},
		{"UTC", "2026-01-31T12:00:00Z", "August", "2025-08-01T00:00:00Z", "2025-09-01T00:00:00Z"},
		{"UTC", "", "14 Oct", "2026-10-14T00:00:00Z", "2026-10-15T00:00:00Z"},
		{"UTC", "", "2026/3", "2026-03-01T00:00:00Z", "2026-04-01T00:00:00Z"},
	} {
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		now, err := time.Parse(time.RFC3339, c.now)
		if err != nil {
			now = time.Date(2026, 12, 29, 12, 0, 0, 0, time.UTC)
		}
		at, err := ParseMoment(c.text, now.In(zone))
		from, to := at.UTC().Format(time.RFC3339), at.AsEnd(at).UTC().Format(time.RFC3339)
		if err != nil || from != c.from || to != c.to {
			t.Errorf("%s in %s: %s to %s, %v; want %s to %s", c.text, c.zone, from, to, err, c.from, c.to)
		}
	}
}

func TestEveryDayOfAYearBeginsWhereTheDateChanges(t *testing.T) {
	for _, name := range []string{"America/Santiago", "America/Havana", "Africa/Cairo", "Australia/Lord_Howe", "Europe/London"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for date := time.Date(2040, 1, 1, 0, 0, 0, 0, time.UTC); date.Year() == 2040; date = date.Add(day) {
			at := firstAt(date, zone)
			if at.Day() != date.Day() || at.Add(-time.Second).Day() == date.Day() {
				t.Errorf("in %s, %s begins at %s", name, date.Format(time.DateOnly), at)
			}
		}
	}
}
