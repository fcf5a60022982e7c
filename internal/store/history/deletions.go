package history

import (
	"time"

	"github.com/ncruces/go-sqlite3"
)

// deletionsSchema has a row for each limit that has made Records go, with the end of the latest.
// It is added without a new version, like runsSchema.
const deletionsSchema = `CREATE TABLE IF NOT EXISTS deletions (id INTEGER PRIMARY KEY, through INTEGER NOT NULL)`

// retentionLimit is the id of a row in deletions.
type retentionLimit int

const (
	byAge retentionLimit = iota
	bySize
)

// Deletion says that Records up to some time are gone.
type Deletion struct {
	Through time.Time `json:"through"`
	Setting string    `json:"setting"` // history_max_age or history_max_mb
}

// noteDeletion comes before deleteThrough.
func (db *database) noteDeletion(horizon int64, limit retentionLimit) error {
	return db.exec(`INSERT INTO deletions SELECT ?2, ended FROM (SELECT max(ended) AS ended FROM
			(SELECT max(ended) AS ended FROM blocks WHERE ended <= ?1 UNION ALL SELECT max(ended) FROM recent WHERE ended <= ?1))
		WHERE ended NOT NULL ON CONFLICT DO UPDATE SET through = max(through, excluded.through)`, horizon, int(limit))
}

// Deleted returns nil unless Records that may have arrived in the interval have been deleted.
func (v *View) Deleted(interval Interval) (deletion *Deletion, err error) {
	if has, err := v.hasTable("deletions"); !has {
		return nil, err
	}
	err = v.query(`SELECT id, through FROM deletions WHERE through >= ? ORDER BY through DESC LIMIT 1`, []any{interval.Start},
		func(row *sqlite3.Stmt) error {
			deletion = &Deletion{Through: utc(row.ColumnInt64(1)), Setting: "history_max_age"}
			if retentionLimit(row.ColumnInt(0)) == bySize {
				deletion.Setting = "history_max_mb"
			}
			return nil
		})
	return deletion, err
}
