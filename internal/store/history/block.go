package history

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"waitscope/proxy"
)

// blockSize is how many Records make a block: enough that a million are a few thousand rows, and
// few enough that unpacking one to show a request takes about a millisecond.
const blockSize = 256

// entry is a Record on its way into a block.
type entry struct {
	Digest
	record *proxy.Record
	line   []byte // its JSON, which may have fields of a later release
}

func entryOf(record *proxy.Record) *entry { return &entry{Digest: DigestOf(record), record: record} }

func encodeEntry(record *proxy.Record) (*entry, error) {
	line, err := json.Marshal(record)
	return &entry{Digest: DigestOf(record), record: record, line: line}, err
}

func parseEntry(line []byte) (*entry, error) {
	var record proxy.Record
	if err := json.Unmarshal(line, &record); err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	parsed := entryOf(&record)
	parsed.line = line
	return parsed, nil
}

func sortEntries(entries []*entry) {
	slices.SortStableFunc(entries, func(a, b *entry) int { return compareArrival(&a.Digest, &b.Digest) })
}

// A compressor holds about a megabyte, which the pool gives back once the proxy is idle.
var compressors = sync.Pool{New: func() any {
	compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // fails only for a bad level
	return compressor
}}

// packRecords returns the entries' Records as gzipped JSON lines.
func packRecords(entries []*entry) ([]byte, error) {
	var packed bytes.Buffer
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&packed)
	for _, e := range entries {
		if _, err := compressor.Write(append(e.line, '\n')); err != nil {
			return nil, err
		}
	}
	err := compressor.Close()
	return packed.Bytes(), err
}

// unpackRecords returns the JSON of each Record.
func unpackRecords(packed []byte) ([][]byte, error) {
	var text bytes.Buffer
	text.Grow(8 * len(packed))
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		_, err = io.Copy(&text, reader)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return slices.Collect(bytes.Lines(text.Bytes())), nil
}

// digestColumns is how many numbers a Digest is stored as. New ones go at the end.
const digestColumns = 25

// packDigests returns the Digests of entries that are in order of arrival. The table's first text
// is all the ids, and the others are the names.
func packDigests(entries []*entry) []byte {
	var ids strings.Builder
	texts := []string{""}
	places := map[string]int64{}
	name := func(text string) int64 {
		if places[text] == 0 {
			places[text] = int64(len(texts))
			texts = append(texts, text)
		}
		return places[text]
	}
	numbers := make([]int64, 0, len(entries)*digestColumns)
	var previous int64
	for _, e := range entries {
		ids.WriteString(e.ID)
		numbers = append(numbers, e.Arrival-previous, int64(len(e.ID)), int64(e.Flags),
			name(e.Instance), name(e.Key), name(e.User), name(e.Model), name(e.ErrorType), name(string(e.Outcome)),
			micro(e.E2E), micro(e.TTFT), micro(e.TPOT), micro(e.Stall), micro(e.Upload), micro(e.Gate),
			micro(e.Load), micro(e.Queue), micro(e.Prefill), micro(e.QueueAndPrefill), micro(e.Decode),
			e.InputTokens, e.CachedTokens, e.OutputTokens, e.Retractions, e.InFlight)
		previous = e.Arrival
	}
	texts[0] = ids.String()
	return packTable(texts, digestColumns, numbers)
}

func micro(d time.Duration) int64 {
	if d < 0 {
		return Unknown
	}
	return d.Microseconds()
}

func fromMicro(us int64) time.Duration { return time.Duration(max(Unknown, us*1000)) }

// digestReader goes through a block's Digests in order of arrival.
type digestReader struct {
	Digest
	table *tableReader
	ids   string
	block int64
	index int // of the Digest in its block
}

func readDigests(block int64, packed []byte) (*digestReader, error) {
	table, err := readTable(packed)
	if err != nil {
		return nil, err
	}
	return &digestReader{table: table, ids: table.text(0), block: block, index: -1}, nil
}

func (r *digestReader) next() bool {
	var n [digestColumns]int64
	if !r.table.next(n[:]) {
		return false
	}
	if n[1] < 0 || n[1] > int64(len(r.ids)) {
		r.table.err = errDamaged
		return false
	}
	r.index++
	r.Arrival += n[0]
	r.ID, r.ids, r.Flags = r.ids[:n[1]], r.ids[n[1]:], Flags(n[2])
	t := r.table
	r.Instance, r.Key, r.User, r.Model = t.text(n[3]), t.text(n[4]), t.text(n[5]), t.text(n[6])
	r.ErrorType, r.Outcome = t.text(n[7]), proxy.Outcome(t.text(n[8]))
	r.E2E, r.TTFT, r.TPOT, r.Stall = fromMicro(n[9]), fromMicro(n[10]), fromMicro(n[11]), fromMicro(n[12])
	r.Upload, r.Gate, r.Load, r.Queue = fromMicro(n[13]), fromMicro(n[14]), fromMicro(n[15]), fromMicro(n[16])
	r.Prefill, r.QueueAndPrefill, r.Decode = fromMicro(n[17]), fromMicro(n[18]), fromMicro(n[19])
	r.InputTokens, r.CachedTokens, r.OutputTokens, r.Retractions, r.InFlight = n[20], n[21], n[22], n[23], n[24]
	return t.err == nil
}
