package gate

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

type attempt struct {
	done    bool
	err     error
	release func()
}

// server has slots behind a Gate.
type server struct {
	*Gate
	free int
}

func (s *server) place() bool {
	if s.free == 0 {
		return false
	}
	s.free--
	return true
}

func enter(ctx context.Context, g *server, key string) *attempt {
	a := new(attempt)
	go func() {
		a.release, a.err = g.Enter(ctx, Request{Key: key, Place: g.place})
		a.done = true
	}()
	synctest.Wait()
	return a
}

func TestAFullQueueTurnsAwayTheKeyThatFillsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counts []int
		g := &server{New(Options{MaxWaiting: 2, MaxWait: time.Minute, OnWaiting: func(n int) { counts = append(counts, n) }}), 1}
		holder, first, second := enter(t.Context(), g, "flood"), enter(t.Context(), g, "flood"), enter(t.Context(), g, "flood")
		if third := enter(t.Context(), g, "flood"); !errors.Is(third.err, ErrFull) {
			t.Fatalf("a request past the limit got %v", third.err)
		}
		other := enter(t.Context(), g, "other")
		if other.done || first.done || !errors.Is(second.err, ErrFull) {
			t.Fatalf("after another key came: %+v, %+v, %+v", other, first, second)
		}
		time.Sleep(time.Second)
		g.free++
		holder.release()
		synctest.Wait()
		if !other.done || other.err != nil {
			t.Fatalf("the other key did not get the free slot: %+v", other)
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		if !errors.Is(first.err, ErrTooLong) || !slices.Equal(counts, []int{1, 2, 1, 0}) {
			t.Errorf("the last got %v, and the counts were %v", first.err, counts)
		}
	})
}

func TestALeaverGivesUpItsPlaceAndNewCapacityIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &server{New(Options{MaxWaiting: 9, MaxWait: time.Minute, OnWaiting: func(int) {}}), 1}
		ctx, leave := context.WithCancel(t.Context())
		_, leaver, stayer := enter(t.Context(), g, "a"), enter(ctx, g, "a"), enter(t.Context(), g, "a")
		leave()
		synctest.Wait()
		if !errors.Is(leaver.err, context.Canceled) || stayer.done {
			t.Fatalf("after one left: %+v and %+v", leaver, stayer)
		}
		g.free++
		g.Refill()
		synctest.Wait()
		if !stayer.done || stayer.err != nil {
			t.Errorf("with a second slot: %+v", stayer)
		}
	})
}
