package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"waitscope/internal/app/files"
)

// OpenBaseline reads a file that WriteBaseline wrote, in this release or an earlier one.
func OpenBaseline(path string) (*Result, error) {
	text, err := files.ReadText(path)
	if err != nil {
		return nil, err
	}
	baseline, err := parseBaseline(text)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return baseline, nil
}

func parseBaseline(text []byte) (*Result, error) {
	var header struct {
		Version int `json:"bench_version"`
	}
	if json.Unmarshal(text, &header) != nil || header.Version < 1 {
		return nil, errors.New("is not a baseline made by bench --save")
	}
	if header.Version > formatVersion {
		return nil, fmt.Errorf("is a baseline of version %d, and this waitscope reads up to %d; upgrade it", header.Version, formatVersion)
	}
	var baseline Result
	if json.Unmarshal(text, &baseline) != nil || !baseline.sound() {
		return nil, errors.New("is a damaged baseline; delete it and save it again")
	}
	return &baseline, nil
}

func (r *Result) sound() bool {
	for _, level := range r.Levels {
		if level.OK < 0 || level.Failed < 0 || level.OK+level.Failed <= 0 || len(level.Rounds) == 0 || len(level.Rounds) > maxRounds {
			return false
		}
	}
	return len(r.Levels) > 0 && len(r.Levels) <= maxLevels
}

// CheckReplaceable refuses a path that holds anything but a baseline which this release can read.
func CheckReplaceable(path string) error {
	text, err := files.ReadText(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(text)) == 0 {
		return nil
	}
	if err != nil {
		return err
	}
	if _, err := parseBaseline(text); err != nil {
		return fmt.Errorf("will not replace %s, which %w", path, err)
	}
	return nil
}

// WriteJSON writes the whole result.
func (r *Result) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// WriteBaseline writes the result without its comparison.
func (r *Result) WriteBaseline(w io.Writer) error {
	baseline := *r
	baseline.Comparison = nil
	return baseline.WriteJSON(w)
}
