package history

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"

	"waitscope/internal/human"
)

// Check reads the folder's history through without changing it, for doctor. It returns a line that
// describes it, ErrNoHistory, or an error that says what is wrong and what to do.
func Check(ctx context.Context, dir string) (string, error) {
	store, err := OpenReadOnly(dir)
	if err != nil {
		return "", err
	}
	var extent Extent
	var losses Losses
	err = store.Read(ctx, nil, func(view *View) error {
		if err := view.verify(); err != nil {
			return err
		}
		if extent, err = view.extent(); err != nil {
			return err
		}
		losses, err = view.Losses(Range{From: time.Now().Add(-24 * time.Hour)}.Interval())
		return err
	})
	if err != nil {
		return "", err
	}
	line := fmt.Sprintf("%s in %.1f MiB", human.Count(extent.Records, "request"), float64(extent.Bytes)/(1<<20))
	if extent.Records > 0 {
		line += ", since " + extent.From.Local().Format("2006-01-02 15:04")
	}
	if losses.Dropped > 0 {
		line += fmt.Sprintf("; %d could not be written in the last day (the proxy's log says why)", losses.Dropped)
	}
	if aside := lastSetAside(dir); aside != "" {
		line += "; a damaged history was set aside as " + aside
	}
	return line, nil
}

func (v *View) verify() error {
	err := v.query(`PRAGMA quick_check(1)`, nil, func(row *sqlite3.Stmt) error {
		if verdict := row.ColumnText(0); verdict != "ok" {
			return fmt.Errorf("%w: %s", errDamaged, strings.Join(strings.Fields(verdict), " "))
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := v.Digests(Range{}.Interval(), func(*Digest) {}); err != nil {
		return err
	}
	return v.Samples(Range{}.Interval(), func(*Sample) {})
}

func lastSetAside(dir string) (last string) {
	files, _ := os.ReadDir(dir) // what cannot be listed goes unmentioned
	for _, file := range files {
		name := file.Name()
		if strings.HasPrefix(name, FileName+asideSuffix) && !strings.HasSuffix(name, "-wal") && !strings.HasSuffix(name, "-shm") {
			last = name
		}
	}
	return last
}
