package keys

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// The key file holds a rotated key's previous secret as an entry that expires, whose name gives the
// start of the new hash. So the first release, which knows no rotation, takes both secrets too.
const hashStartDigits = 16

var previousName = regexp.MustCompile(`^.* \(replaced by ([0-9a-f]{16})\)$`)

func hashStart(hash string) string { return strings.TrimPrefix(hash, hashPrefix)[:hashStartDigits] }

// Rotate gives the key of that name a new hash. Its present secret lasts for the overlap, and any
// earlier one ends now. deliver is as for AddDelivered.
func Rotate(dir, name, hash string, overlap time.Duration, deliver func() error) (rotated Entry, err error) {
	err = editNamed(dir, name, func(entries []Entry, i int) ([]Entry, error) {
		entry := &entries[i]
		entry.PreviousHash, entry.Hash = entry.Hash, hash
		entry.PreviousExpires = time.Now().Add(overlap).UTC().Truncate(time.Millisecond)
		err := entry.Normalize()
		rotated = *entry
		return entries, err
	}, deliver)
	return rotated, err
}

// PreviousEnd returns when the previous secret stops working. It never outlasts the key.
func (e *Entry) PreviousEnd() time.Time {
	if e.Expired(e.PreviousExpires) {
		return e.Expires
	}
	return e.PreviousExpires
}

// asStored returns the entries with only the fields of format 1.
func asStored(entries []Entry) []Entry {
	stored := make([]Entry, 0, len(entries))
	for _, entry := range entries {
		plain := entry
		plain.Labels, plain.PreviousHash, plain.PreviousExpires = nil, "", time.Time{}
		stored = append(stored, plain)
		if entry.PreviousHash == "" {
			continue
		}
		suffix := fmt.Sprintf(" (replaced by %s)", hashStart(entry.Hash))
		name := entry.Name[:min(len(entry.Name), maxNameBytes-len(suffix))]
		plain.Name, plain.Hash, plain.Expires = strings.ToValidUTF8(name, "")+suffix, entry.PreviousHash, entry.PreviousEnd()
		stored = append(stored, plain)
	}
	return stored
}

// joinPrevious undoes asStored. A previous secret whose key is gone goes too.
func joinPrevious(stored []Entry) []Entry {
	previous := map[string]Entry{}
	entries := slices.DeleteFunc(stored, func(entry Entry) bool {
		match := previousName.FindStringSubmatch(entry.Name)
		if match != nil {
			previous[match[1]] = entry
		}
		return match != nil
	})
	for i := range entries {
		if old, ok := previous[hashStart(entries[i].Hash)]; ok {
			entries[i].PreviousHash, entries[i].PreviousExpires = old.Hash, old.Expires
		}
	}
	return entries
}
