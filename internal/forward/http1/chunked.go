package http1

import (
	"bufio"
	"bytes"
	"errors"
	"net/http"
	"net/textproto"
)

const (
	maxSizeLine = 4 << 10
	maxTrailer  = 64 << 10
)

// ErrChunks is returned for a chunked body that breaks the rules of its framing.
var ErrChunks = errors.New("malformed chunked encoding")

type chunkPart uint8

const (
	inSize chunkPart = iota
	inData
	afterData
	inTrailer
	ended
)

// Dechunker takes the framing out of a chunked body as its bytes come. The reader in net/http waits
// for the rest of a chunk, and meanwhile holds back the whole events before it.
type Dechunker struct {
	part chunkPart
	left uint64 // of the chunk's data
	line []byte // a line that has not ended, or the trailer so far
}

// Ended reports whether the last chunk and the trailer have passed.
func (d *Dechunker) Ended() bool { return d.part == ended }

// Decode moves the data in p to its start, and returns its length and that of what follows the body's end.
func (d *Dechunker) Decode(p []byte) (data, extra int, err error) {
	rest := p
	for len(rest) > 0 && d.part != ended && err == nil {
		if d.part == inData {
			n := copy(p[data:], rest[:min(uint64(len(rest)), d.left)])
			data, rest, d.left = data+n, rest[n:], d.left-uint64(n)
			if d.left == 0 {
				d.part = afterData
			}
			continue
		}
		end := bytes.IndexByte(rest, '\n') + 1
		if end == 0 {
			return data, 0, d.keep(rest)
		}
		err, rest = d.endLine(rest[:end]), rest[end:]
	}
	return data, len(rest), err
}

func (d *Dechunker) keep(p []byte) error {
	limit := maxSizeLine
	if d.part == inTrailer {
		limit = maxTrailer
	}
	if len(d.line)+len(p) > limit {
		return ErrChunks
	}
	d.line = append(d.line, p...)
	return nil
}

func (d *Dechunker) endLine(line []byte) error {
	if len(d.line) > 0 || len(line) > maxSizeLine || d.part == inTrailer && len(line) > len("\r\n") {
		if err := d.keep(line); err != nil {
			return err
		}
		line = d.line
	}
	text, whole := bytes.CutSuffix(line, []byte("\r\n"))
	switch {
	case !whole, d.part == afterData && len(text) > 0:
		return ErrChunks
	case d.part == afterData:
		d.part = inSize
	case d.part == inSize:
		if err := d.beginChunk(text); err != nil {
			return err
		}
	case len(text) > 0:
		if bytes.HasSuffix(text, []byte("\r\n")) {
			d.part = ended
		}
		return nil
	default:
		d.part = ended
	}
	d.line = d.line[:0]
	return nil
}

func (d *Dechunker) beginChunk(line []byte) error {
	digits, _, _ := bytes.Cut(bytes.TrimRight(line, " \t"), []byte(";"))
	if len(digits) == 0 || len(digits) > 16 || bytes.IndexByte(line, '\r') >= 0 {
		return ErrChunks
	}
	for _, c := range digits {
		switch lower := c | 0x20; {
		case '0' <= c && c <= '9':
			d.left = d.left<<4 | uint64(c-'0')
		case 'a' <= lower && lower <= 'f':
			d.left = d.left<<4 | uint64(lower-'a'+10)
		default:
			return ErrChunks
		}
	}
	d.part = inData
	if d.left == 0 {
		d.part = inTrailer
	}
	return nil
}

// Trailer returns the fields after the last chunk, once the body has ended.
func (d *Dechunker) Trailer() (http.Header, error) {
	if len(d.line) == 0 {
		return nil, nil
	}
	fields, err := textproto.NewReader(bufio.NewReader(bytes.NewReader(d.line))).ReadMIMEHeader()
	if err != nil {
		return nil, ErrChunks // the cause would quote the field
	}
	return http.Header(fields), nil
}
