package scrape

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// running is a Scraper at work on synctest's clock.
type running struct {
	*Scraper
	server    *mock
	busy      atomic.Bool
	snapshots atomic.Int64
	stop      func()
}

func run(t *testing.T, served routes, options Options, test func(*testing.T, *running)) {
	synctest.Test(t, func(t *testing.T) {
		r := &running{server: newMock(t, served)}
		options.Busy, options.OnSnapshot = r.busy.Load, func(*Snapshot) { r.snapshots.Add(1) }
		r.Scraper = r.server.scraper(t, options)
		ctx, cancel := context.WithCancel(t.Context())
		var done sync.WaitGroup
		done.Go(func() { r.Run(ctx) })
		r.stop = func() { cancel(); done.Wait() }
		defer r.stop()
		pass(time.Millisecond)
		test(t, r)
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *running) wantScrapes(t *testing.T, when string, want int) {
	t.Helper()
	if got := r.server.count("/metrics"); got != want {
		t.Errorf("%s: %d scrapes, want %d", when, got, want)
	}
}

func TestThePaceFollowsTheTraffic(t *testing.T) {
	run(t, llamaRoutes(), Options{}, func(t *testing.T, r *running) {
		pass(35 * time.Second)
		r.wantScrapes(t, "idle", 3)
		wantFigures(t, r.Latest().Figures, "running=2 waiting=3 out=30")
		r.busy.Store(true)
		for range 100 {
			r.RequestArrived()
			pass(time.Millisecond)
		}
		r.wantScrapes(t, "at a burst", 4)
		pass(3 * time.Second)
		r.wantScrapes(t, "busy", 7)
		r.busy.Store(false)
		pass(10 * time.Second)
		r.wantScrapes(t, "afterwards", 8)
		if got := r.snapshots.Load(); got != 8 {
			t.Errorf("%d snapshots for 8 scrapes", got)
		}
	})
}

func TestLetSleepScrapesOnlyAroundRequests(t *testing.T) {
	run(t, llamaRoutes(), Options{LetSleep: true}, func(t *testing.T, r *running) {
		pass(time.Minute)
		r.wantScrapes(t, "idle", 0)
		if got := r.Latest(); !isTrue(got.Up) || *got.Slots != 2 {
			t.Errorf("got %+v", got)
		}
		r.RequestArrived() // one so short that Busy never shows it
		pass(time.Minute)
		r.wantScrapes(t, "after a request", 2)
		wantFigures(t, r.Latest().Figures, "out=30")
	})
}

func TestLetSleepTurnsItselfOn(t *testing.T) {
	run(t, llamaRoutes(), Options{}, func(t *testing.T, r *running) {
		r.server.serve(llamaRoutes().with("/props", llamaProps(true)))
		pass(15 * time.Second)
		wantFigures(t, r.Latest().Figures, "out=30")
		r.RequestArrived()
		pass(5 * time.Second)
		r.server.serve(llamaRoutes())
		pass(time.Minute)
		r.wantScrapes(t, "since it was seen asleep", 1)
	})
}

func TestASlowScrapeIsABusyServer(t *testing.T) {
	run(t, llamaRoutes(), Options{}, func(t *testing.T, r *running) {
		slow := llamaPage(1, 9, 40, "1")
		slow.block = make(chan struct{})
		r.server.serve(llamaRoutes().with("/metrics", slow))
		r.busy.Store(true)
		r.RequestArrived()
		pass(4 * time.Second)
		wantFigures(t, r.Latest().Figures, "running=2 waiting=3 out=30")
		pass(16 * time.Second)
		got := r.Latest()
		wantFigures(t, got.Figures, "out=30")
		r.wantScrapes(t, "while one blocks", 2)
		if !isTrue(got.Up) || len(got.Families) != 1 || r.snapshots.Load() < 19 {
			t.Errorf("after %d snapshots: %+v", r.snapshots.Load(), got)
		}
		close(slow.block)
		synctest.Wait()
		got = r.Latest()
		wantFigures(t, got.Figures, "running=1 waiting=9 out=40")
		if time.Since(got.ScrapedAt) != 0 || got.ScrapeDuration < 19*time.Second {
			t.Errorf("stamped %s ago, after %s", time.Since(got.ScrapedAt), got.ScrapeDuration)
		}
	})
}

func TestLatestDropsGaugesByItself(t *testing.T) {
	run(t, llamaRoutes(), Options{}, func(t *testing.T, r *running) {
		r.stop()
		pass(21 * time.Second)
		wantFigures(t, r.Latest().Figures, "out=30")
	})
}

func TestFlowingRepliesOutweighASilentProbe(t *testing.T) {
	run(t, llamaRoutes(), Options{}, func(t *testing.T, r *running) {
		r.server.serve(routes{"*": {block: make(chan struct{})}})
		r.busy.Store(true)
		r.RequestArrived()
		for range 20 {
			r.ReplyFlowing()
			pass(time.Second)
			if got := r.Latest(); !isTrue(got.Up) || *got.Slots != 2 {
				t.Fatalf("got %+v", got)
			}
		}
		pass(15 * time.Second)
		if got := r.Latest(); isTrue(got.Up) {
			t.Errorf("still up: %+v", got)
		}
	})
}

func TestALateServerIsFoundWithinASecond(t *testing.T) {
	run(t, nil, Options{}, func(t *testing.T, r *running) {
		pass(20 * time.Second)
		r.server.serve(llamaRoutes())
		pass(time.Second)
		wantFigures(t, r.Latest().Figures, "running=2 waiting=3 out=30")
	})
}

func TestAProblemIsLoggedOnce(t *testing.T) {
	var log bytes.Buffer
	options := Options{Log: slog.New(slog.NewTextHandler(&log, nil))}
	run(t, llamaRoutes().with("/metrics", answer{status: 501}), options, func(_ *testing.T, r *running) {
		pass(time.Minute)
		r.server.serve(llamaRoutes())
		pass(time.Minute)
	})
	if strings.Count(log.String(), "with --metrics") != 1 || strings.Count(log.String(), "can be read") != 1 {
		t.Errorf("the log:\n%s", &log)
	}
}

func TestRefreshQuickensThePaceButKeepsNoServerAwake(t *testing.T) {
	for letSleep, scrapes := range map[bool]int{false: 6, true: 0} {
		run(t, llamaRoutes(), Options{LetSleep: letSleep}, func(t *testing.T, r *running) {
			for range 50 {
				r.Refresh()
				pass(100 * time.Millisecond)
			}
			r.wantScrapes(t, "while watched", scrapes)
			if pass(10 * time.Second); r.snapshots.Load() != 7 {
				t.Errorf("%d snapshots, want 6 and one after the last look", r.snapshots.Load())
			}
		})
	}
}
