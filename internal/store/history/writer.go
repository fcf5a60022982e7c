package history

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"time"

	"github.com/ncruces/go-sqlite3"
	"golang.org/x/time/rate"
)

const (
	batchDelay   = 400 * time.Millisecond // so a kill loses well under a second
	idleInterval = time.Hour              // for retention, when nothing else wakes the writer
)

// writer moves the inbox into the file, on a goroutine of its own.
type writer struct {
	Options
	path     string
	name     string // tells this process's unfinished requests from another's
	inbox    *inbox
	stopping chan struct{}
	stopped  chan error
	damaged  chan fs.FileInfo // a file in which a query found damage

	db          *database           // nil after a failure
	file        fs.FileInfo         // that db has open
	samples     map[string][]Sample // of each server's row that is still growing
	publishAt   time.Time           // when the unfinished requests are next due
	published   bool                // some are in the file
	expireAt    time.Time           // when age is next looked at
	runNoted    time.Time           // how far the file knows that this process has been recording
	complaints  rate.Sometimes
	overflowing rate.Sometimes
	full        rate.Sometimes
}

func newWriter(path string, options Options, in *inbox) *writer {
	return &writer{
		Options: options, path: path, name: rand.Text(), inbox: in, runNoted: time.Now(), samples: map[string][]Sample{},
		stopping: make(chan struct{}), stopped: make(chan error, 1), damaged: make(chan fs.FileInfo, 1),
		complaints: rate.Sometimes{Interval: time.Minute}, overflowing: rate.Sometimes{Interval: time.Minute},
		full: rate.Sometimes{Interval: 24 * time.Hour},
	}
}

func (w *writer) start() error {
	err := w.attempt(w.loadSetups)
	if errors.Is(err, errNotOurs) {
		return err
	}
	w.settle(batch{}, err)
	signal(w.inbox.wake) // for retention
	go w.run()
	return nil
}

func (w *writer) stop() error {
	close(w.stopping)
	return <-w.stopped
}

// run sleeps until there is something to write, and then lets a batch gather.
func (w *writer) run() {
	for again := false; ; {
		if !again {
			select {
			case <-w.inbox.wake:
			case file := <-w.damaged:
				w.setAside(file, errDamaged)
			case <-time.After(idleInterval):
			case <-w.stopping:
			}
		}
		select {
		case <-time.After(batchDelay):
		case <-w.inbox.hurry:
		case file := <-w.damaged:
			w.setAside(file, errDamaged)
		case <-w.stopping:
			w.stopped <- w.finish()
			return
		}
		select {
		case <-w.inbox.wake: // this batch covers it
		default:
		}
		again, _ = w.flush(false) // a failure is counted and logged
	}
}

// flush writes one batch, and reports whether there will be more to do without being woken.
func (w *writer) flush(last bool) (again bool, err error) {
	now := time.Now()
	pending := w.inbox.peek()
	unfinished, due, busy := w.unfinished(now, last)
	upkeepDue := last || !now.Before(w.expireAt) || now.Sub(w.runNoted) >= runInterval
	if pending.size()+len(pending.samples)+len(pending.sightings) == 0 && pending.losses == (Losses{}) && !due && !upkeepDue {
		return busy, nil
	}
	served, refused := w.encode(pending.served), w.encode(pending.refused)
	var oversize bool
	err = w.attempt(func() (err error) {
		if err := w.db.exec(`BEGIN IMMEDIATE`); err != nil {
			return err
		}
		if err := w.store(pending, served, refused, now); err != nil {
			return err
		}
		if due {
			if err := w.publish(unfinished, now); err != nil {
				return err
			}
		}
		if err := w.noteRun(now, last); err != nil {
			return err
		}
		oversize, err = w.prune(now)
		if err != nil {
			return err
		}
		return w.db.exec(`COMMIT`)
	})
	w.settle(pending, err)
	w.runNoted = now
	return err == nil && (busy || oversize), err
}

// attempt runs work on the open file, and once more on a new file if that one proves damaged.
func (w *writer) attempt(work func() error) error {
	err := w.withFile(work)
	if isDamage(err) && w.setAside(w.file, err) {
		err = w.withFile(work)
	}
	if err != nil {
		return explain(w.path, err)
	}
	return nil
}

func (w *writer) withFile(work func() error) (err error) {
	defer func() {
		if err != nil {
			w.disconnect() // which rolls back
		}
	}()
	defer survive(&err)
	if w.db != nil && !isSameFile(w.path, w.file) {
		// It was moved or deleted. A moved file should get what is still in the log, if it can.
		_, _, _ = w.db.conn.WALCheckpoint("main", sqlite3.CHECKPOINT_PASSIVE)
		w.disconnect()
	}
	if w.db == nil {
		if err := w.connect(); err != nil {
			return err
		}
	}
	return work()
}

func (w *writer) connect() error {
	unlock, err := lockFolder(w.path)
	if err != nil {
		return err
	}
	defer unlock() //nolint:errcheck // the lock goes with the descriptor in any case
	if w.file, err = createFile(w.path); err != nil {
		return err
	}
	w.db, err = openToWrite(w.path, logBytes(w.MaxBytes))
	return err
}

func (w *writer) disconnect() {
	if w.db != nil {
		w.db.close()
	}
	w.db, w.samples = nil, map[string][]Sample{}
}

func (w *writer) setAside(file fs.FileInfo, cause error) bool {
	w.disconnect()
	aside, err := setAside(w.path, file)
	if err != nil {
		w.complaints.Do(func() { w.Log.Error("the history is damaged, and could not be set aside", "error", err) })
		return false
	}
	if aside != "" {
		w.inbox.noteSetAside(aside)
		w.Log.Warn("the history was damaged, so it is set aside and a new one begun", "file", aside, "error", cause)
	}
	return true
}

func (w *writer) settle(done batch, err error) {
	w.inbox.settle(done, err)
	switch {
	case err != nil:
		w.complaints.Do(func() {
			w.Log.Warn("the history cannot be written, so its Records are dropped; requests are not affected", "error", err)
		})
	case done.losses.Dropped > 0:
		w.overflowing.Do(func() { w.Log.Warn("the history is being written, but has a gap", "dropped", done.losses.Dropped) })
	}
}

// finish writes the last batch, and leaves one file with no log beside it unless another proxy has it open.
func (w *writer) finish() error {
	defer w.disconnect()
	if _, err := w.flush(true); err != nil || w.db == nil || !isSameFile(w.path, w.file) {
		return err
	}
	_, err := w.db.conn.Config(sqlite3.DBCONFIG_NO_CKPT_ON_CLOSE, false)
	return err
}
