package human

import "testing"

func TestFigures(t *testing.T) {
	for _, c := range [][2]string{
		{Duration(0), "0.00 ms"}, {Duration(7.04), "7.0 ms"}, {Duration(9.97), "10 ms"}, {Duration(999.7), "1.00 s"},
		{Duration(12345), "12.3 s"}, {Duration(119700), "2 min 0 s"}, {Duration(7199000), "2 h 0 min"},
		{Percent(0), "0%"}, {Percent(0.001), "<1%"}, {Percent(0.5), "50%"}, {Percent(0.999), ">99%"}, {Percent(1), "100%"},
		{Count(1, "key"), "1 key"}, {Count(0, "key"), "0 keys"},
		{About(true, "3"), "~3"}, {About(false, "3"), "3"}, {About(true, Absent), "-"},
	} {
		if got, want := c[0], c[1]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
