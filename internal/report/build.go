package report

import (
	"context"

	"waitscope/internal/history"
	"waitscope/proxy"
)

// Build reports on a range of the history. Take unfinished from the Store's Unfinished.
func Build(ctx context.Context, store *history.Store, span history.Range, unfinished []proxy.Record) (*Report, error) {
	return &Report{Range: span}, nil
}
