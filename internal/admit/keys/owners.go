package keys

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"waitscope/internal/app/files"
)

const (
	ownersFileName = "owners.log"
	olderSuffix    = ".1"
	maxOwnersBytes = 4 << 20 // of each of the two files
	maxOwnersQueue = 1 << 20 // bytes of lines that wait for the disk
)

// ownerBook stores which key made each stored response, so that this outlasts the process. A line
// is the hash of an id and the key's name. It writes off the request path.
type ownerBook struct {
	path     string
	log      *slog.Logger
	warnings rate.Sometimes
	writer   sync.WaitGroup
	reading  sync.Mutex // so that one file at a time is in memory

	mu              sync.Mutex
	unsaved         []byte
	writing, closed bool
}

func openOwners(dir string, log *slog.Logger) *ownerBook {
	return &ownerBook{path: filepath.Join(dir, ownersFileName), log: log, warnings: rate.Sometimes{Interval: time.Hour}}
}

// NoteOwned stores that this key made the response or session with this id.
func (k *Key) NoteOwned(id string) { k.owners.add(id, k.Name()) }

// StoredOwner returns the name of the key that made the id, in this process or another, or "".
func (k *Key) StoredOwner(id string) string { return k.owners.find(id) }

// ownerLineStart begins with the line feed, so that a torn line does not swallow the next.
func ownerLineStart(id string) []byte {
	sum := sha256.Sum256([]byte(id))
	return append(hex.AppendEncode([]byte{'\n'}, sum[:16]), ' ')
}

func (b *ownerBook) add(id, name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed || len(b.unsaved) > maxOwnersQueue {
		return
	}
	b.unsaved = append(append(b.unsaved, ownerLineStart(id)...), name...)
	if !b.writing {
		b.writing = true
		b.writer.Go(b.save)
	}
}

func (b *ownerBook) save() {
	for {
		b.mu.Lock()
		lines := b.unsaved
		b.unsaved, b.writing = nil, lines != nil
		b.mu.Unlock()
		if lines == nil {
			return
		}
		if err := files.Locked(b.path, func() error { return b.appendLines(lines) }); err != nil {
			b.warnings.Do(func() {
				b.log.Warn("the owners of stored responses are not being saved, and will not survive a restart", "cause", err)
			})
		}
	}
}

func (b *ownerBook) appendLines(lines []byte) error {
	info, err := os.Stat(b.path)
	if err != nil {
		return files.Replace(b.path, lines)
	}
	if info.Size() >= maxOwnersBytes {
		return errors.Join(os.Rename(b.path, b.path+olderSuffix), files.Replace(b.path, lines))
	}
	file, err := os.OpenFile(b.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	return errors.Join(err, file.Close())
}

// find reads the newer file first, so that a rename in between hides nothing. The oldest line holds.
func (b *ownerBook) find(id string) (owner string) {
	b.reading.Lock()
	defer b.reading.Unlock()
	for _, path := range []string{b.path, b.path + olderSuffix} {
		content, _ := os.ReadFile(path) // a missing file has no owners
		if _, rest, ok := bytes.Cut(content, ownerLineStart(id)); ok {
			name, _, _ := bytes.Cut(rest, []byte{'\n'})
			owner = string(name)
		}
	}
	return owner
}

func (b *ownerBook) close() {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	b.writer.Wait()
}
