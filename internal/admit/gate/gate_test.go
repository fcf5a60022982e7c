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
	done bool
	err  error
	*Pass
}

// server has slots behind a Gate.
type server struct {
	*Gate
	free int
}

func (s *server) place(time.Time) Answer {
	if s.free == 0 {
		return Answer{}
	}
	s.free--
	return Answer{Placed: true}
}

func enter(ctx context.Context, g *server, key string) *attempt {
	a := new(attempt)
	go func() {
		a.Pass = g.Enter(Request{Key: key, Place: g.place})
		a.err = a.Wait(ctx)
		a.done = true
	}()
	synctest.Wait()
	return a
}

func TestAFullQueueTurnsAwayTheKeyThatFillsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counts []int
		g := &server{New(Limits{2, time.Minute}, func(n int) { counts = append(counts, n) }), 1}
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
		holder.Leave()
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
		g := &server{New(Limits{9, time.Minute}, func(int) {}), 1}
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

func TestOneThatHoldsOutLetsOthersPassAndIsAskedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &server{New(Limits{9, time.Minute}, func(int) {}), 2}
		until := time.Now().Add(time.Second)
		choosy := g.Enter(Request{Key: "a", Place: func(now time.Time) Answer {
			if now.Before(until) {
				return Answer{HoldsOutUntil: until}
			}
			return g.place(now)
		}})
		if behind := enter(t.Context(), g, "a"); !behind.done || behind.err != nil {
			t.Errorf("the one behind it: %+v", behind)
		}
		if err := choosy.Wait(t.Context()); err != nil || !time.Now().Equal(until) {
			t.Errorf("it got %v, %v late", err, time.Since(until))
		}
	})
}

func TestARequeuedRequestKeepsItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &server{New(Limits{9, time.Minute}, func(int) {}), 1}
		first, second := enter(t.Context(), g, "a"), enter(t.Context(), g, "a")
		first.Requeue()
		g.free++
		g.Refill()
		if err := first.Wait(t.Context()); err != nil || second.done {
			t.Errorf("the first got %v, and the second %+v", err, second)
		}
	})
}
