package keys

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"waitscope/internal/forward/apierror"
)

// pollInterval lets a change, even a deletion that takes two looks to believe, arrive within 2 s.
const pollInterval = 750 * time.Millisecond

var errInvalid = &apierror.Error{
	Status: http.StatusUnauthorized, Code: "invalid_api_key",
	Message: "The key is wrong or has been revoked. It must be one of the proxy's keys (see `waitscope keys list`), not the model server's.",
}

// Ring is the keys that a running proxy accepts: those of the key file, which it follows, and fixed ones.
type Ring struct {
	dir     string
	fixed   []Entry
	log     *slog.Logger
	keys    atomic.Pointer[[]*Key]
	usage   *usageBook
	stop    chan struct{}
	polling sync.WaitGroup

	seen    os.FileInfo // the key file when it was last read; nil if there was none
	missed  bool        // it was not there at the last look
	problem string      // the last one logged
}

// Open reads the folder's keys and their usage. The fixed entries must be normalized.
func Open(dir string, fixed []Entry, log *slog.Logger) (*Ring, error) {
	r := &Ring{dir: dir, fixed: fixed, log: log, usage: openUsage(dir, log), stop: make(chan struct{})}
	r.keys.Store(new([]*Key))
	r.seen, _ = os.Stat(filepath.Join(dir, FileName))
	if err := r.load(); err != nil {
		return nil, fmt.Errorf("%w; mend it, or move it away and make the keys anew", err)
	}
	r.polling.Go(func() {
		ticker := time.NewTicker(pollInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				r.poll()
			case <-r.stop:
				return
			}
		}
	})
	return r, nil
}

// Close stops following the key file, and saves the usage.
func (r *Ring) Close() {
	close(r.stop)
	r.polling.Wait()
	r.usage.close()
}

// Identify returns the key that a secret stands for. Its time does not depend on which that is.
func (r *Ring) Identify(secret string) (*Key, error) {
	sum := sha256.Sum256([]byte(secret))
	var found *Key
	for _, key := range *r.keys.Load() {
		if subtle.ConstantTimeCompare(sum[:], key.sum) == 1 {
			found = key
		}
	}
	if found == nil {
		return nil, errInvalid
	}
	now := time.Now()
	if entry := found.entry.Load(); entry.Expired(now) {
		return nil, &apierror.Error{
			Status: http.StatusUnauthorized, Code: "expired_api_key",
			Message: fmt.Sprintf("The key expired at %s. Ask for a new one.", entry.Expires.UTC().Format(time.RFC3339)),
		}
	}
	r.usage.add(found.Name(), Usage{LastUsed: now})
	return found, nil
}

// Has reports whether there is a key with one of these roles.
func (r *Ring) Has(roles ...string) bool {
	return slices.ContainsFunc(*r.keys.Load(), func(key *Key) bool { return slices.Contains(roles, key.Role()) })
}

func (r *Ring) poll() {
	info, err := os.Stat(filepath.Join(r.dir, FileName))
	wasMissed := r.missed
	r.missed = err != nil
	unchanged := info == nil && r.seen == nil ||
		info != nil && r.seen != nil && os.SameFile(info, r.seen) && info.ModTime().Equal(r.seen.ModTime()) && info.Size() == r.seen.Size()
	// Some editors move a file away for a moment while they save it.
	if unchanged && r.problem == "" || r.missed && !wasMissed {
		return
	}
	r.seen = info
	if err := r.load(); err == nil {
		r.problem = ""
		r.log.Info("the keys have changed", "count", len(*r.keys.Load()))
	} else if err.Error() != r.problem {
		r.problem = err.Error()
		r.log.Warn("keeping the last good keys", "cause", err)
	}
}

func (r *Ring) load() error {
	stored, err := List(r.dir)
	if err != nil {
		return err
	}
	before := map[string]*Key{}
	for _, key := range *r.keys.Load() {
		before[key.entry.Load().Hash] = key
	}
	var keys []*Key
	taken := map[string]bool{}
	for _, entry := range slices.Concat(r.fixed, stored) {
		if taken[entry.Hash] {
			continue
		}
		taken[entry.Hash] = true
		// With another role it is another key: what the old one began must end.
		key := before[entry.Hash]
		if key != nil && key.Role() == entry.Role {
			delete(before, entry.Hash)
		} else {
			sum, _ := hex.DecodeString(strings.TrimPrefix(entry.Hash, hashPrefix)) // it is normalized
			key = newKey(sum, r.usage)
		}
		key.configure(entry)
		keys = append(keys, key)
	}
	r.keys.Store(&keys)
	for _, revoked := range before {
		revoked.revoke()
	}
	return nil
}
