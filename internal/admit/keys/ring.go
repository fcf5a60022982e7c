package keys

import (
	"cmp"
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
	log     *slog.Logger
	secrets atomic.Pointer[[]secret]
	owners  *ownerBook
	usage   *usageBook
	stop    chan struct{}
	polling sync.WaitGroup

	changing      sync.Mutex
	fixed, stored []Entry
	onLimits      func(map[string]string) // may be nil

	seen    os.FileInfo // the key file when it was last read; nil if there was none
	missed  bool        // it was not there at the last look
	problem string      // the last one logged
}

// Open reads the folder's keys and their usage. The fixed entries must be normalized.
func Open(dir string, fixed []Entry, log *slog.Logger) (*Ring, error) {
	r := &Ring{dir: dir, fixed: fixed, log: log, stop: make(chan struct{})}
	r.usage, r.owners = openUsage(dir, log), openOwners(dir, log)
	r.secrets.Store(new([]secret))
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
	r.owners.close()
}

// Identify returns the key that a secret stands for. Its time does not depend on which that is.
func (r *Ring) Identify(given string) (*Key, error) {
	sum, secrets := sha256.Sum256([]byte(given)), *r.secrets.Load()
	var found *secret
	for i := range secrets {
		if subtle.ConstantTimeCompare(sum[:], secrets[i].sum) == 1 {
			found = &secrets[i]
		}
	}
	if found == nil {
		return nil, errInvalid
	}
	now, entry := time.Now(), found.key.entry.Load()
	if entry.Expired(now) {
		return nil, expired("The key expired at %s. Ask for a new one.", entry.Expires)
	}
	if !found.ends.IsZero() && !now.Before(found.ends) {
		return nil, expired("The key was rotated, and this secret ended at %s. Use the new one.", found.ends)
	}
	r.usage.add(entry.Name, Usage{LastUsed: now})
	return found.key, nil
}

func expired(format string, at time.Time) error {
	message := fmt.Sprintf(format, at.UTC().Format(time.RFC3339))
	return &apierror.Error{Status: http.StatusUnauthorized, Code: "expired_api_key", Message: message}
}

// Has reports whether there is a key with one of these roles.
func (r *Ring) Has(roles ...string) bool {
	return slices.ContainsFunc(*r.secrets.Load(), func(s secret) bool { return slices.Contains(roles, s.key.Role()) })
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
		r.log.Info("the keys have changed", "count", len(r.stored))
	} else if err.Error() != r.problem {
		r.problem = err.Error()
		r.log.Warn("keeping the last good keys", "cause", err)
	}
}

func (r *Ring) load() error {
	stored, err := readKeys(r.dir)
	if err != nil {
		return err
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	r.stored = stored
	r.rebuild()
	return nil
}

// SetFixed replaces the fixed entries, which must be normalized. A key that stays keeps its open
// requests and the state of its limits; one that is gone is revoked.
func (r *Ring) SetFixed(fixed []Entry) {
	r.changing.Lock()
	defer r.changing.Unlock()
	r.fixed = fixed
	r.rebuild()
}

func (r *Ring) rebuild() {
	before, unclaimed := map[string]*Key{}, map[*Key]bool{}
	for _, old := range *r.secrets.Load() {
		before[old.hash], unclaimed[old.key] = old.key, true
	}
	var secrets []secret
	taken := map[string]bool{}
	for _, entry := range slices.Concat(r.fixed, r.stored) {
		if taken[entry.Hash] {
			continue
		}
		// With another role it is another key: what the old one began must end.
		key := cmp.Or(before[entry.Hash], before[entry.PreviousHash])
		if unclaimed[key] && key.Role() == entry.Role {
			delete(unclaimed, key)
		} else {
			key = newKey(r.usage, r.owners)
		}
		key.configure(entry)
		secrets, taken[entry.Hash] = append(secrets, newSecret(entry.Hash, key, time.Time{})), true
		if hash := entry.PreviousHash; hash != "" && !taken[hash] {
			secrets = append(secrets, newSecret(hash, key, entry.PreviousExpires))
		}
	}
	r.secrets.Store(&secrets)
	r.tellLimits()
	for revoked := range unclaimed {
		revoked.revoke()
	}
}

// secret is one way to present a key.
type secret struct {
	hash string
	sum  []byte
	key  *Key
	ends time.Time // zero unless a rotation has replaced it
}

func newSecret(hash string, key *Key, ends time.Time) secret {
	sum, _ := hex.DecodeString(strings.TrimPrefix(hash, hashPrefix)) // it is normalized
	return secret{hash, sum, key, ends}
}
