package config

import (
	"fmt"
	"net/url"
	"strings"

	"waitscope/scrape"
)

// ScrapeOptions returns the options that the settings and the environment's server key ask for. The
// caller adds Busy, OnSnapshot and Log.
func ScrapeOptions(settings Config) (scrape.Options, error) {
	options := scrape.Options{
		Key:           UpstreamKey(),
		Kind:          scrape.Kind(settings.Server),
		Slots:         settings.ServerSlots,
		Interval:      settings.ScrapeInterval,
		LetSleep:      settings.LetSleep,
		Allow:         settings.ScrapeAllow,
		Deny:          settings.ScrapeDeny,
		MaxPageBytes:  int64(settings.ScrapeMaxMB) << 20,
		MaxSeries:     settings.ScrapeMaxSeries,
		RunningMetric: settings.RunningMetric,
		WaitingMetric: settings.WaitingMetric,
	}
	var err error
	if options.Upstream, err = ServerURL(settings.Upstream); err != nil {
		return options, fmt.Errorf("the server's address: %w", err)
	}
	if options.TLS, err = ClientTLS(settings.UpstreamCA); err != nil {
		return options, fmt.Errorf("--upstream-ca: %w", err)
	}
	if settings.MetricsURL != "" {
		if options.MetricsURL, err = pageURL(settings.MetricsURL); err != nil {
			return options, fmt.Errorf("--metrics-url: %w", err)
		}
	}
	for i, text := range settings.ScrapeTargets {
		target, err := pageURL(text)
		if err != nil {
			return options, fmt.Errorf("--scrape-targets, number %d: %w", i+1, err)
		}
		options.Targets = append(options.Targets, target)
	}
	return options, nil
}

// pageURL reads a server's address, or that of its metrics page, where a last slash can matter.
func pageURL(text string) (*url.URL, error) {
	address, err := ServerURL(text)
	if err == nil && address.Path != "" && strings.HasSuffix(strings.TrimSpace(text), "/") {
		address.Path += "/"
	}
	return address, err
}
