package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"waitscope/internal/admit/access"
)

// policy is checked Options with their defaults. It never changes, so a request that loads it once
// is served under one set of rules.
type policy struct {
	Options
	table   *access.Table
	origins access.Origins
}

func newPolicy(options Options) (*policy, error) {
	switch {
	case options.Upstream == nil || options.Upstream.Scheme != "http" && options.Upstream.Scheme != "https":
		return nil, errors.New("proxy: Upstream must be an http or https address")
	case options.Identify == nil && !options.NoAuth:
		return nil, errors.New("proxy: set Identify, or NoAuth to serve without keys")
	}
	options.ClientTimeout = cmp.Or(options.ClientTimeout, time.Minute)
	options.MaxBodyBytes = cmp.Or(options.MaxBodyBytes, 512<<20)
	options.MaxRequests = cmp.Or(options.MaxRequests, 20_000)
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	if gate := options.Gate; gate != nil {
		options.Gate = &GateOptions{
			MaxConcurrent: gate.MaxConcurrent, MaxWaiting: cmp.Or(gate.MaxWaiting, 1000), MaxWait: cmp.Or(gate.MaxWait, 10*time.Minute),
		}
	}

	origins, err := access.ParseOrigins(options.Origins)
	if err != nil {
		return nil, fmt.Errorf("proxy: %w", err)
	}
	rows := make([]access.Row, len(options.Routes))
	for i, route := range options.Routes {
		rows[i], err = access.NewRow(route.Method, route.Path, route.Role)
		if err != nil {
			return nil, fmt.Errorf("proxy: %w", err)
		}
	}
	return &policy{Options: options, table: access.NewTable(rows), origins: origins}, nil
}
