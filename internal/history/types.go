package history

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"waitscope/proxy"
	"waitscope/scrape"
)

// Range is a span of time that includes From and not To. A zero end is open.
type Range struct {
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

// Options are the settings of a Store that is written to.
type Options struct {
	Dir      string                // the data folder
	Instance string                // this proxy's name, as in its Records
	MaxAge   time.Duration         // zero is no limit
	MaxBytes int64                 // zero is no limit
	InFlight func() []proxy.Record // the proxy's unfinished requests; may be nil
	Log      *slog.Logger          // may be nil
}

// Store is a history. Its methods may be called from any goroutine.
type Store struct{}

// Errors that callers tell apart.
var (
	ErrNoHistory = errors.New("no history")
	ErrNotFound  = errors.New("no such request in the history")
	ErrBadCursor = errors.New("the cursor is not one that a page gave")
)

// Open opens the folder's history for writing. It fails only for a file of a newer release.
func Open(Options) (*Store, error) { return &Store{}, nil }

// OpenReadOnly opens the folder's history, or returns ErrNoHistory.
func OpenReadOnly(dir string) (*Store, error) { return nil, ErrNoHistory }

// InMemory returns a Store that keeps only recent requests, and no file.
func InMemory(Options) *Store { return &Store{} }

// Add stores a finished request. It never blocks.
func (s *Store) Add(*proxy.Record) {}

// AddSnapshot stores a scrape's gauges. It never blocks.
func (s *Store) AddSnapshot(*scrape.Snapshot) {}

// Wake says that a request has begun, so that other processes can be told of it. It never blocks.
func (s *Store) Wake() {}

// Close writes what is pending.
func (s *Store) Close() error { return nil }

// Health says what a Store failed to keep since it was opened.
type Health struct {
	InMemory        bool      `json:"in_memory"`
	Failing         bool      `json:"failing"` // the last write failed
	Dropped         int64     `json:"dropped"` // Records lost
	LastCause       string    `json:"last_cause,omitempty"`
	LastFailure     time.Time `json:"last_failure,omitzero"`
	RefusalsSkipped int64     `json:"refusals_skipped"`    // refused requests beyond the rate that is stored
	SetAside        string    `json:"set_aside,omitempty"` // where a damaged file was moved
}

// Health never blocks.
func (s *Store) Health() Health { return Health{} }

// Extent is how much a history holds.
type Extent struct {
	Range         // from the first arrival to the last end; zero when empty
	Records int64 `json:"records"`
	Bytes   int64 `json:"bytes"`
}

// Extent returns how much is stored.
func (s *Store) Extent(context.Context) (Extent, error) { return Extent{}, nil }

// Filter chooses finished requests. Zero fields choose all. Names match whole, in any letter case.
type Filter struct {
	Range                           // of arrival
	Overlapping                bool // also those that arrived before the Range and ended in or after it
	Instance, Key, User, Model string
	Outcome                    proxy.Outcome
	Abandoned                  bool
	MinWait                    time.Duration // TTFT, or without one the time before any output
	MinE2E                     time.Duration
	Slowest                    bool   // longest wait first, not newest first
	Limit                      int    // 100 if zero, MaxPage at most
	Cursor                     string // a Page's Next
}

// MaxPage is the most requests in a Page.
const MaxPage = 1000

// Page is one page of a list.
type Page struct {
	Requests []proxy.Record `json:"requests"`
	Next     string         `json:"next,omitempty"` // empty on the last page
}

// List returns the requests that the filter chooses, newest first.
func (s *Store) List(context.Context, Filter) (Page, error) { return Page{}, nil }

// Get returns the finished request with this id, or ErrNotFound.
func (s *Store) Get(ctx context.Context, id string) (proxy.Record, error) {
	return proxy.Record{}, ErrNotFound
}

// Unfinished returns the requests in flight in every running proxy that shares this history.
func (s *Store) Unfinished(context.Context) ([]proxy.Record, error) { return nil, nil }

// Behind is what a request waited behind.
type Behind struct {
	Wait Range `json:"wait,omitzero"` // zero if it did not wait
	// Uncertain says that its queue time is not known, so Wait includes the work on its prompt.
	Uncertain bool      `json:"uncertain,omitempty"`
	Total     int       `json:"total"`
	Requests  []Ahead   `json:"requests"` // the 100 that held a slot longest, oldest first
	Keys      []KeyTime `json:"keys"`     // most first
}

// Ahead is a request that was ahead of another.
type Ahead struct {
	Record    proxy.Record `json:"record"`
	OverlapMs float64      `json:"overlap_ms"` // how much of the other's wait it was there for
	HeldMs    float64      `json:"held_ms"`    // and how much of that it held a slot
}

// KeyTime is the slot time that one key's requests held.
type KeyTime struct {
	Key      string  `json:"key"`
	Requests int     `json:"requests"`
	HeldMs   float64 `json:"held_ms"`
	Share    float64 `json:"share"` // of all the slot time, 0 to 1
}

// Behind returns the requests that were in the server, or ahead at the gate, while this one waited.
func (s *Store) Behind(ctx context.Context, record *proxy.Record, unfinished []proxy.Record) (Behind, error) {
	return Behind{}, nil
}

// TimelineQuery asks for a Timeline.
type TimelineQuery struct {
	Range             // an open end is the history's
	Buckets    int    // 300 if zero, 2000 at most
	Instance   string // empty for all
	Unfinished []proxy.Record
}

// Timeline is waits, queue depth and scraped gauges on one time axis. Bucket i of each series
// starts at From + i × BucketMs, holds the peak, and is nil where the figure is not known. With
// several instances it is the highest of theirs, never the sum.
type Timeline struct {
	Range
	BucketMs  float64  `json:"bucket_ms"`
	Instances []string `json:"instances"` // all that are in the range, whichever was asked for
	Requests  int      `json:"requests"`  // that arrived in the range
	Dots      []Dot    `json:"dots"`      // oldest first
	Thinned   bool     `json:"thinned"`   // some dots are left out, but never a bucket's slowest

	Queue          []*float64 `json:"queue"`           // waiting in the server, by the requests' own intervals
	QueueEstimated bool       `json:"queue_estimated"` // some of those intervals are estimates
	Gate           []*float64 `json:"gate"`            // waiting at the gate; all nil without a gate
	ServerRunning  []*float64 `json:"server_running"`  // scraped
	ServerWaiting  []*float64 `json:"server_waiting"`
}

// Dot is one request's wait, at its arrival.
type Dot struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	Ms   float64   `json:"ms"`
	Kind DotKind   `json:"kind"`
	Key  string    `json:"key,omitempty"`
}

// DotKind says what a Dot's time is.
type DotKind string

// The kinds of Dot.
const (
	DotTTFT       DotKind = "ttft"
	DotAbandoned  DotKind = "abandoned"  // until the client left with nothing
	DotUnstreamed DotKind = "unstreamed" // no TTFT: the phases before decode
	DotWaiting    DotKind = "waiting"    // unfinished and without a token: the time so far
)

// Timeline returns the range on one time axis.
func (s *Store) Timeline(context.Context, TimelineQuery) (Timeline, error) { return Timeline{}, nil }

// Check reads the folder's history through without changing it, for doctor. It returns a line that
// describes it, ErrNoHistory, or an error that says what is wrong and what to do.
func Check(ctx context.Context, dir string) (string, error) { return "", ErrNoHistory }
