package dialect

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/url"
	"slices"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"waitscope/internal/measure/dialect/jsonscan"
)

// Reread takes the whole body again, to find the model if it was not JSON in UTF-8. The Content-Type
// is no help: curl calls JSON a form.
func (r *Request) Reread(blocks [][]byte) {
	if r.encoded != nil || !r.scanner.Unfinished() && r.Model != "" {
		return
	}
	whole := net.Buffers(slices.Clone(blocks))
	body := bufio.NewReaderSize(&whole, 4*maxFieldBytes)
	start, _ := body.Peek(4) // a shorter body is not wide
	if wide := wideEncoding(start); wide != nil {
		r.readWide(wide.NewDecoder().Reader(body))
	} else if r.scanner.Unfinished() {
		r.readForm(body)
	}
}

// wideEncoding tells UTF-16 and UTF-32, which Python's servers take, by a byte order mark or by the
// zeros of the first character.
func wideEncoding(start []byte) encoding.Encoding {
	switch {
	case len(start) < 4:
		return nil
	case start[0] == 0 && start[1] == 0:
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM)
	case start[2] == 0 && start[3] == 0:
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case start[0] == 0 || start[0] == 0xfe:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case start[1] == 0 || start[0] == 0xff:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	}
	return nil
}

var modelQuery = jsonscan.Compile(jsonscan.Fields[Request]{"model": (*Request).setModel})

func (r *Request) readWide(text io.Reader) {
	var scanner jsonscan.Scanner[Request]
	scanner.Start(modelQuery, r)
	piece := make([]byte, 4<<10)
	for {
		n, err := text.Read(piece)
		if _, ended := scanner.Scan(piece[:n]); ended || err != nil {
			return
		}
	}
}

// readForm passes over a field that does not fit in the reader's buffer.
func (r *Request) readForm(form *bufio.Reader) {
	for inLongField := false; ; {
		field, err := form.ReadSlice('&')
		isCut := errors.Is(err, bufio.ErrBufferFull)
		if !inLongField && !isCut && (bytes.HasPrefix(field, []byte("model")) || bytes.HasPrefix(field, []byte("stream"))) {
			values, _ := url.ParseQuery(string(field)) // a broken field yields nothing
			for name := range values {
				r.setField(name, values.Get(name))
			}
		}
		if err != nil && !isCut {
			return
		}
		inLongField = isCut
	}
}
