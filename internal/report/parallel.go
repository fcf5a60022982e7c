package report

import (
	"errors"
	"fmt"

	"waitscope/internal/history"
)

// visitTwice gives each Digest to two visitors, the second on a goroutine of its own. Following the
// queues is two fifths of a large report's work, and needs nothing from the rest.
func visitTwice(view *history.View, span history.Span, first, second func(*history.Digest)) (err error) {
	const batches, batchSize = 4, 512
	full, empty := make(chan []history.Digest, batches), make(chan []history.Digest, batches)
	for range batches - 1 {
		empty <- nil
	}
	done := make(chan error)
	go func() {
		var failure error
		for batch := range full {
			if failure == nil {
				failure = visitAll(batch, second)
			}
			empty <- batch[:0]
		}
		done <- failure
	}()
	var batch []history.Digest
	defer func() {
		full <- batch
		close(full)
		err = errors.Join(err, <-done)
	}()
	return view.Digests(span, func(d *history.Digest) {
		first(d)
		if batch = append(batch, *d); len(batch) == batchSize {
			full <- batch
			batch = <-empty
		}
	})
}

// visitAll turns a panic into an error, since on this goroutine it would end the proxy.
func visitAll(batch []history.Digest, visit func(*history.Digest)) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	for i := range batch {
		visit(&batch[i])
	}
	return nil
}
