package config

import "testing"

func TestAMetricsPageKeepsItsLastSlash(t *testing.T) {
	for given, want := range map[string]string{
		"h:1/metrics/ ": "http://h:1/metrics/", "h:1/metrics": "http://h:1/metrics", "h:1/": "http://h:1", "h:1/v1/": "http://h:1",
	} {
		options, err := ScrapeOptions(Config{Upstream: "h:2", MetricsURL: given, ScrapeTargets: []string{given}})
		if err != nil || options.MetricsURL.String() != want || options.Targets[0].String() != want {
			t.Errorf("%q gives %v and %v, %v", given, options.MetricsURL, options.Targets, err)
		}
	}
}
