package alert

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/time/rate"

	"waitscope/internal/alert/webhook"
	"waitscope/internal/app/files"
)

const (
	formatVersion = 1
	stateFile     = "state.json"
	countsPrefix  = "counts-"
)

// state is what the next process needs in order to repeat no message and to lose none.
type state struct {
	Version  int                          `json:"version"`
	Breaches map[string]*breach           `json:"breaches"` // by objective
	Queues   map[string][]webhook.Message `json:"queues"`   // by webhook, oldest first
}

func newState() state {
	return state{Version: formatVersion, Breaches: map[string]*breach{}, Queues: map[string][]webhook.Message{}}
}

type countsFile struct {
	Version int       `json:"version"`
	Expires time.Time `json:"expires"` // when the last of them has left its window
	Tallies tallies   `json:"tallies"`
}

// folder is an instance's part of the data folder. Alerts go on whatever fails here.
type folder struct {
	path, ownCounts string
	lock            *flock.Flock
	log             *slog.Logger
	complaints      rate.Sometimes
}

func newFolder(options Options) *folder {
	name := sha256.Sum256([]byte(options.Instance))
	path := filepath.Join(options.DataDir, "alerts", fmt.Sprintf("%x", name[:8]))
	return &folder{
		path: path, ownCounts: countsPrefix + rand.Text() + ".json", lock: flock.New(filepath.Join(path, "lock")),
		log: options.Log, complaints: rate.Sometimes{Interval: time.Hour},
	}
}

// check reports whether there was no error.
func (f *folder) check(err error) bool {
	if err != nil {
		f.complaints.Do(func() {
			f.log.Warn("alerts cannot use the data folder, so a restart or an upgrade may repeat or lose one", "cause", err)
		})
	}
	return err == nil
}

// tryLock is false only while another process is known to hold the lock.
func (f *folder) tryLock() bool {
	if !f.check(os.MkdirAll(f.path, 0o700)) {
		return true
	}
	locked, err := f.lock.TryLock()
	return !f.check(err) || locked
}

func (f *folder) unlock() { f.check(f.lock.Close()) }

func (f *folder) readState() state {
	var stored state
	read := newState()
	if f.read(stateFile, &stored, &stored.Version) {
		maps.Copy(read.Queues, stored.Queues)
		for _, open := range stored.Breaches {
			if open != nil {
				read.Breaches[open.Objective] = open
			}
		}
	}
	return read
}

func (f *folder) writeState(s state) bool { return f.write(stateFile, s) }

func (f *folder) writeCounts(own tallies, expires time.Time) bool {
	if len(own) == 0 {
		return f.check(os.RemoveAll(filepath.Join(f.path, f.ownCounts)))
	}
	return f.write(f.ownCounts, countsFile{formatVersion, expires.UTC(), own})
}

// readOthers returns the counts of the other processes, running or ended, and deletes those that have expired.
func (f *folder) readOthers(now time.Time) (others []tallies) {
	entries, _ := os.ReadDir(f.path) // tryLock has complained
	for _, entry := range entries {
		var file countsFile
		switch name := entry.Name(); {
		case name == f.ownCounts, !strings.HasPrefix(name, countsPrefix), !f.read(name, &file, &file.Version):
		case now.After(file.Expires):
			_ = os.Remove(filepath.Join(f.path, name)) // another process may have been first
		default:
			others = append(others, file.Tallies)
		}
	}
	return others
}

func (f *folder) read(name string, into any, version *int) bool {
	path := filepath.Join(f.path, name)
	text, err := files.ReadText(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false
	case err != nil:
	case json.Unmarshal(text, into) != nil || *version != formatVersion:
		err = fmt.Errorf("%s is damaged, or from a later release", path)
	}
	return f.check(err)
}

func (f *folder) write(name string, value any) bool {
	text, err := json.Marshal(value)
	return f.check(err) && f.check(files.Replace(filepath.Join(f.path, name), text))
}
