package history

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/ncruces/go-sqlite3"
)

// FileName is the history's file in the data folder.
const FileName = "history.db"

const (
	schemaVersion = 1
	applicationID = 0x57534350 // "WSCP"
	lockPatience  = 2 * time.Second
	asideSuffix   = ".damaged-"
)

// Times are Unix nanoseconds. Blobs come last in a row, so that reading a column passes over none
// that it does not need.
const schema = `
CREATE TABLE recent (refused INTEGER NOT NULL, first INTEGER NOT NULL, ended INTEGER NOT NULL, record TEXT NOT NULL);
CREATE INDEX recent_by_kind ON recent (refused, ended);
CREATE TABLE blocks (id INTEGER PRIMARY KEY, refused INTEGER NOT NULL,
	first INTEGER NOT NULL, last INTEGER NOT NULL, ended INTEGER NOT NULL, count INTEGER NOT NULL, bytes INTEGER NOT NULL,
	digests BLOB NOT NULL, records BLOB NOT NULL);
CREATE INDEX blocks_by_end ON blocks (ended, first, last, count);
CREATE INDEX refused_blocks ON blocks (ended, bytes) WHERE refused;
CREATE TABLE samples (instance TEXT NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL, samples BLOB NOT NULL,
	UNIQUE (instance, first));
CREATE INDEX samples_by_end ON samples (last, first);
CREATE TABLE unfinished (writer TEXT PRIMARY KEY, expires INTEGER NOT NULL, records BLOB NOT NULL);
CREATE TABLE losses (minute INTEGER PRIMARY KEY, dropped INTEGER NOT NULL, skipped INTEGER NOT NULL);
`

var (
	errDamaged = errors.New("its contents are damaged")
	// errNotOurs is a sound file that this release must leave as it is.
	errNotOurs = errors.New("it is left untouched")
)

func isDamage(err error) bool {
	return errors.Is(err, errDamaged) || errors.Is(err, sqlite3.CORRUPT) || errors.Is(err, sqlite3.NOTADB)
}

// explain puts a cause into an operator's words.
func explain(path string, err error) error {
	switch {
	case isDamage(err):
		return fmt.Errorf("%s is damaged (%w); rename it, and the proxy starts a new one", path, err)
	case errors.Is(err, sqlite3.BUSY):
		return fmt.Errorf("%s is locked by another program (%w)", path, err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%s is closed to this user (%w); run as its owner, or name another --data-dir", path, err)
	}
	return fmt.Errorf("%s: %w", path, err)
}

func connect(path string, options url.Values) (*database, error) {
	address := url.URL{
		Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: strings.ReplaceAll(options.Encode(), "+", "%20"), // SQLite takes a plus as it is
	}
	conn, err := sqlite3.OpenFlags(address.String(), sqlite3.OPEN_READWRITE|sqlite3.OPEN_URI)
	if err != nil {
		return nil, err
	}
	db := &database{conn: conn, statements: map[string]*sqlite3.Stmt{}}
	// Closing tidies the log away by name, and by then that name may be a new file's.
	_, err = conn.Config(sqlite3.DBCONFIG_NO_CKPT_ON_CLOSE, true)
	err = errors.Join(err, conn.BusyTimeout(lockPatience))
	if err != nil {
		db.close()
		return nil, err
	}
	return db, nil
}

// isBlank reports whether the file has no schema yet, and refuses one that is not this release's.
func (db *database) isBlank() (bool, error) {
	var application, version, tables int64
	err := db.numbers(`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`, nil, &application, &version, &tables)
	switch {
	case err != nil:
		return false, err
	case version > schemaVersion:
		return false, fmt.Errorf("its format is version %d, from a newer waitscope, and this one reads up to %d, so %w: upgrade, or name another --data-dir",
			version, schemaVersion, errNotOurs)
	case tables > 0 && application != applicationID:
		return false, fmt.Errorf("this is another program's database, so %w: move it, or name another --data-dir", errNotOurs)
	}
	return tables == 0, nil
}

// openToRead begins a read of one state of the file. It returns nil if nothing is stored yet.
func openToRead(path string) (*database, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	options := url.Values{"mode": {"ro"}}
	if _, err := os.Stat(path + "-wal"); errors.Is(err, fs.ErrNotExist) {
		// No proxy has it open. Reading it the usual way would leave files beside it, which a
		// read-only folder forbids, and which would lock the service out if root made them.
		options.Set("immutable", "1")
	}
	db, err := connect(path, options)
	if err != nil {
		return nil, err
	}
	blank := false
	err = db.conn.Exec(`PRAGMA cache_size = 64; BEGIN`)
	if err == nil {
		blank, err = db.isBlank()
	}
	if err != nil || blank {
		db.close()
		return nil, err
	}
	return db, nil
}

// createFile makes the file if it is missing, for its owner alone, and returns its identity.
func createFile(path string) (fs.FileInfo, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		// A log left by a file that was moved or deleted may still be open in another proxy.
		for _, suffix := range []string{"-wal", "-shm"} {
			if err := os.Remove(path + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Stat()
}

// openToWrite opens the file and gives a blank one its schema. With a write-ahead log, readers
// never hold the writer up, and a commit survives a kill without waiting for the disk.
func openToWrite(path string, logBytes int64) (*database, error) {
	db, err := connect(path, url.Values{"modeof": {path}})
	if err != nil {
		return nil, err
	}
	blank, err := db.isBlank()
	if err == nil && blank {
		err = db.conn.Exec(`PRAGMA auto_vacuum = INCREMENTAL`)
	}
	if err == nil {
		err = db.conn.Exec(fmt.Sprintf(`PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = 128;
			PRAGMA journal_size_limit = %d; PRAGMA wal_autocheckpoint = %d`, logBytes, max(1, logBytes/2/4096)))
	}
	if err == nil && blank {
		err = db.conn.Exec(fmt.Sprintf(`BEGIN IMMEDIATE; %s PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT`,
			schema, applicationID, schemaVersion))
	}
	if err == nil {
		err = db.conn.Exec(runsSchema + ";" + changesSchema + deletionsSchema)
	}
	if err != nil {
		db.close()
		return nil, err
	}
	return db, nil
}

// lockFolder keeps two proxies from creating or setting aside the file at once.
func lockFolder(path string) (unlock func() error, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockPatience)
	defer cancel()
	lock := flock.New(filepath.Join(filepath.Dir(path), "history.lock"))
	if locked, err := lock.TryLockContext(ctx, 10*time.Millisecond); ctx.Err() != nil && !locked {
		return nil, sqlite3.BUSY
	} else if err != nil {
		return nil, err
	}
	return lock.Unlock, nil
}

func isSameFile(path string, opened fs.FileInfo) bool {
	now, err := os.Stat(path)
	return err == nil && os.SameFile(now, opened)
}

// setAside renames a damaged file with its log, and returns the new name. It returns "" if another
// proxy got there first.
func setAside(path string, damaged fs.FileInfo) (string, error) {
	unlock, err := lockFolder(path)
	if err != nil {
		return "", err
	}
	defer unlock() //nolint:errcheck // the lock goes with the descriptor in any case
	if !isSameFile(path, damaged) {
		return "", nil
	}
	aside := path + asideSuffix + time.Now().UTC().Format("20060102T150405.000000")
	for _, suffix := range []string{"-wal", "-shm", ""} {
		if err := os.Rename(path+suffix, aside+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return aside, nil
}
