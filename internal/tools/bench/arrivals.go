package bench

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

// drive makes count calls of send under the load, and waits for them. Under a rate, due is when the
// call should have begun; otherwise it is zero.
func drive(ctx context.Context, load Load, count int, seed uint64, send func(index int, due time.Time)) {
	var calls sync.WaitGroup
	defer calls.Wait()
	open := make(chan struct{}, cmp.Or(load.Clients, maxClients))
	gaps := rand.New(rand.NewPCG(seed, math.MaxUint64))
	next := time.Now()
	for index := range count {
		var due time.Time
		if load.Rate > 0 {
			due = next
			next = next.Add(time.Duration(gaps.ExpFloat64() / load.Rate * float64(time.Second)))
			select {
			case <-time.After(time.Until(due)):
			case <-ctx.Done():
			}
		}
		select {
		case open <- struct{}{}:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}
		calls.Go(func() {
			send(index, due)
			<-open
		})
	}
}
