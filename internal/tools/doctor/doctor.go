// Package doctor checks a set-up, and says how to mend it.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"waitscope/internal/app/config"
	"waitscope/internal/app/version"
	"waitscope/internal/human"
	"waitscope/internal/server/fetch"
	"waitscope/scrape"
	"waitscope/telemetry"
)

// Options are the set-up to examine.
type Options struct {
	Config     config.Config
	ConfigFile string
	ConfigErr  error // from reading and checking Config
	DataDir    string
}

// Result is a check's verdict.
type Result string

// The verdicts.
const (
	OK      Result = "ok"
	Warn    Result = "warn"
	Fail    Result = "fail"
	Skipped Result = "skip"
)

// Finding is one check. Its detail ends with the fix, where one is needed.
type Finding struct {
	Check  string `json:"check"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
}

// Findings are the checks, in order.
type Findings []Finding

// Examine runs every check that the set-up allows. It changes nothing.
func Examine(ctx context.Context, options Options) Findings {
	scraping, scraper, err := newScraper(options)
	if err != nil {
		findings := Findings{{"config", Fail, err.Error()}}
		for _, check := range []string{"server", "key", "metrics", "exposure", queueTimeCheck, "collector"} {
			findings = append(findings, Finding{check, Skipped, "mend the config first"})
		}
		return append(findings, checkData(ctx, options)...)
	}
	defer scraper.Close()
	var collector Finding
	var both sync.WaitGroup
	both.Go(func() { collector = checkCollector(ctx, options.Config) })
	server := checkServer(ctx, options.Config, scraping, scraper)
	both.Wait()
	valid := Finding{"config", OK, cmp.Or(options.ConfigFile, "no file; flags, variables and defaults")}
	return slices.Concat(Findings{valid}, server, Findings{collector}, checkData(ctx, options))
}

func newScraper(options Options) (scrape.Options, *scrape.Scraper, error) {
	if options.ConfigErr != nil {
		return scrape.Options{}, nil, options.ConfigErr
	}
	if _, err := options.Config.ServerTLS(); err != nil {
		return scrape.Options{}, nil, err
	}
	scraping, err := config.ScrapeOptions(options.Config)
	if err != nil {
		return scraping, nil, err
	}
	scraper, err := scrape.New(scraping)
	return scraping, scraper, err
}

func checkCollector(ctx context.Context, settings config.Config) Finding {
	ctx, cancel := context.WithTimeout(ctx, fetch.Timeout)
	defer cancel()
	found, err := telemetry.Check(ctx, telemetry.Options{
		Endpoint: settings.OTLPEndpoint, Protocol: settings.OTLPProtocol, Logs: settings.OTLPLogs,
		Instance: settings.Instance, Version: version.String(),
	})
	switch {
	case err != nil:
		return Finding{"collector", Fail, err.Error()}
	case found == "":
		return Finding{"collector", Skipped, "nothing is exported; to export, set OTEL_EXPORTER_OTLP_ENDPOINT"}
	}
	return Finding{"collector", OK, found}
}

// Print writes a line for each finding.
func (f Findings) Print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, finding := range f {
		fmt.Fprintf(table, "%s\t%s\t%s\n", finding.Result, finding.Check, human.Plain(strings.ReplaceAll(finding.Detail, "\n", "; ")))
	}
	return table.Flush()
}

// Err names the checks that failed.
func (f Findings) Err() error {
	var failed []string
	for _, finding := range f {
		if finding.Result == Fail {
			failed = append(failed, finding.Check)
		}
	}
	if failed == nil {
		return nil
	}
	return fmt.Errorf("failed checks: %s", strings.Join(slices.Compact(failed), ", "))
}
