package alert

import (
	"maps"
	"time"

	"waitscope/internal/alert/objective"
)

// shareEvery bounds the counts that a crash of the sending process loses.
const shareEvery = 30 * time.Second

// watch is all that the Monitor's goroutine alone touches.
type watch struct {
	*Monitor
	folder   *folder
	settings *Settings
	leads    bool // it holds the lock
	state    state
	unsaved  bool                 // the state differs from the folder's
	streaks  map[string]time.Time // by objective: since when its counts have spoken for a breach, or for the end of one
	couriers map[string]*courier  // by webhook
	sending  int
	results  chan result

	shared   tallies // as last written
	sharedAt time.Time
}

func newWatch(m *Monitor) *watch {
	return &watch{
		Monitor: m, folder: newFolder(m.options), state: newState(),
		streaks: map[string]time.Time{}, couriers: map[string]*courier{}, results: make(chan result),
	}
}

func (w *watch) run() {
	defer close(w.done)
	for {
		w.look()
		var due <-chan time.Time
		if w.isInUse() {
			due = time.After(w.settings.pause())
		}
		select {
		case <-due:
		case <-w.wake:
		case result := <-w.results:
			w.settle(result)
		case <-w.stop:
			for w.sending > 0 {
				w.settle(<-w.results)
			}
			w.look()
			return
		}
	}
}

func (w *watch) isInUse() bool {
	return w.leads || len(w.settings.Objectives)+len(w.settings.Webhooks) > 0
}

func (w *watch) look() {
	now, retired := time.Now(), w.retired.Load()
	var own tallies
	if w.settings, own = w.ledger.read(now, w.options.Unrecorded); !w.isInUse() {
		return
	}
	if !w.leads && !retired {
		// In this order, since the process before writes its last state and then lets go.
		w.leads = w.folder.tryLock()
		w.state = w.folder.readState()
	}
	counts := w.sum(now, append(w.folder.readOthers(now), own))
	if w.leads && !retired {
		w.decide(now, counts)
	}
	if !w.leads || retired || w.unsaved || now.Sub(w.sharedAt) >= shareEvery {
		w.share(now, own)
	}
	if w.unsaved {
		w.unsaved = !w.folder.writeState(w.state)
	}
	if retired {
		w.resign()
		return
	}
	if w.leads {
		w.dispatch(now)
	}
	w.status.Store(w.describe(counts))
}

func (w *watch) resign() {
	w.status.Store(emptyStatus())
	if w.leads && w.sending == 0 {
		w.folder.unlock()
		w.leads, w.unsaved = false, false
	}
}

// sum returns each objective's counts over its window, for all processes.
func (w *watch) sum(now time.Time, processes []tallies) []objective.Counts {
	counts := make([]objective.Counts, len(w.settings.Objectives))
	for i, o := range w.settings.Objectives {
		for _, process := range processes {
			counts[i] = counts[i].Plus(process[o.Rule()].Since(now.Add(-o.Window)))
		}
	}
	return counts
}

func (w *watch) share(now time.Time, own tallies) {
	maps.DeleteFunc(own, func(_ string, tally objective.Tally) bool { return len(tally) == 0 })
	if maps.EqualFunc(own, w.shared, maps.Equal) {
		return
	}
	var longest time.Duration
	for _, o := range w.settings.Objectives {
		longest = max(longest, o.Window)
	}
	if w.sharedAt = now; w.folder.writeCounts(own, now.Add(longest)) {
		w.shared = own
	}
}
