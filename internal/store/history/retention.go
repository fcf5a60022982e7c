package history

import (
	"math"
	"time"
)

const (
	expireInterval = time.Minute
	// pruneSteps bounds the deleting in one batch, so that lowering a limit holds the lock only briefly.
	pruneSteps = 400
	// refusedShare is the part of a full history that refusals may take: one in this many.
	refusedShare  = 10
	logIndexBytes = 64 << 10
)

// logBytes is the part of the size limit that is left for the write-ahead log.
func logBytes(maxBytes int64) int64 {
	const most = 8 << 20
	if maxBytes <= 0 {
		return most
	}
	return min(most, maxBytes/4)
}

// prune deletes what is too old, then the oldest until the rest fits. It reports whether more is to go.
func (w *writer) prune(now time.Time) (more bool, err error) {
	if !now.Before(w.expireAt) {
		if more, err = w.expire(now); err != nil {
			return false, err
		}
		if !more {
			w.expireAt = now.Add(expireInterval)
		}
	}
	if w.MaxBytes <= 0 {
		return more, nil
	}
	room := w.MaxBytes - logBytes(w.MaxBytes) - logIndexBytes
	for range pruneSteps {
		size, used, err := w.db.size()
		if err != nil || size <= room {
			return more, err
		}
		if used <= room {
			return true, w.db.exec(`PRAGMA incremental_vacuum(4096)`)
		}
		if deleted, err := w.db.deleteOldest(room / refusedShare); err != nil || !deleted {
			return more, err
		}
		w.full.Do(func() {
			w.Log.Warn("the history is full, so Records are deleted before their age is up; raise --history-max-mb to keep them")
		})
	}
	return true, nil
}

func (db *database) size() (size, used int64, err error) {
	err = db.numbers(`SELECT page_count * page_size, (page_count - freelist_count) * page_size
		FROM pragma_page_count, pragma_page_size, pragma_freelist_count`, nil, &size, &used)
	return size, used, err
}

func (w *writer) expire(now time.Time) (more bool, err error) {
	if err := w.db.exec(`DELETE FROM unfinished WHERE expires < ?`, now.UnixNano()); err != nil || w.MaxAge <= 0 {
		return false, err
	}
	deleted, err := w.db.deleteThrough(unixNano(now.Add(-w.MaxAge)), byAge)
	return deleted == pruneSteps, err
}

// deleteThrough deletes what had ended by then, and returns how many blocks that was.
func (db *database) deleteThrough(horizon int64, limit retentionLimit) (int64, error) {
	if err := db.noteDeletion(horizon, limit); err != nil {
		return 0, err
	}
	for _, sql := range []string{
		`DELETE FROM recent WHERE ended <= ?`,
		`DELETE FROM samples WHERE last <= ?`,
		`DELETE FROM losses WHERE minute + 60000000000 <= ?`,
		`DELETE FROM changes WHERE time <= ?`,
		`DELETE FROM runs WHERE last <= ?`,
		`UPDATE runs SET first = ?1 WHERE first < ?1`,
	} {
		if err := db.exec(sql, horizon); err != nil {
			return 0, err
		}
	}
	err := db.exec(`DELETE FROM blocks WHERE id IN (SELECT id FROM blocks WHERE ended <= ? ORDER BY ended LIMIT ?)`, horizon, pruneSteps)
	return db.conn.Changes(), err
}

func (db *database) deleteOldest(refusedRoom int64) (deleted bool, err error) {
	var refusedBytes, oldest int64
	err = db.numbers(`SELECT (SELECT sum(bytes) FROM blocks WHERE refused),
		min(ifnull((SELECT min(ended) FROM blocks), ?1), ifnull((SELECT min(last) FROM samples), ?1))`,
		[]any{int64(math.MaxInt64)}, &refusedBytes, &oldest)
	switch {
	case err != nil || oldest == math.MaxInt64:
		return false, err
	case refusedBytes > refusedRoom:
		return true, db.exec(`DELETE FROM blocks WHERE id = (SELECT id FROM blocks WHERE refused ORDER BY ended LIMIT 1)`)
	}
	_, err = db.deleteThrough(oldest, bySize)
	return true, err
}
