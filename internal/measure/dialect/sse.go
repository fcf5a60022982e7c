package dialect

import "bytes"

type ssePart uint8

const (
	sseName ssePart = iota // also the start of a line
	sseData
	sseEventType
	sseIgnored
)

// sseLine is the place within the current line of an event stream. Data goes straight to the JSON
// scanner, so no line or event is ever held.
type sseLine struct {
	part    ssePart
	word    [8]byte // the field's name, or the event's type; longer ones mean nothing to us
	length  int
	afterCR bool
	begun   bool // past where a byte order mark could be
}

const byteOrderMark = "\xef\xbb\xbf"

var lineFeed = []byte{'\n'}

func (l *sseLine) add(c byte) {
	if l.length < len(l.word) {
		l.word[l.length] = c
		l.length++
	}
}

func (l *sseLine) is(word string) bool { return string(l.word[:l.length]) == word }

func (w *Watch) feedSSE(p []byte) {
	line := &w.sse
	// Kept from line to line, so that a stream with no line feeds is still crossed only once.
	untilLF := -1
	for len(p) > 0 {
		c, used := p[0], 1
		switch {
		case c == '\n' && line.afterCR:
		case c == '\n' || c == '\r':
			w.endSSELine()
		case line.part == sseName:
			w.readSSEName(c)
		case line.part == sseEventType:
			if c != ' ' {
				line.add(c)
			}
		default:
			if untilLF < 0 {
				untilLF = indexOrEnd(p, '\n')
			}
			used = indexOrEnd(p[:untilLF], '\r')
			if line.part == sseData {
				w.scan(p[:used])
			}
		}
		line.afterCR = c == '\r'
		p, untilLF = p[used:], untilLF-used
	}
}

func indexOrEnd(p []byte, c byte) int {
	if i := bytes.IndexByte(p, c); i >= 0 {
		return i
	}
	return len(p)
}

var openBrace = []byte{'{'}

func (w *Watch) readSSEName(c byte) {
	line := &w.sse
	switch {
	case c == '{' && line.length == 0: // DJL sends some errors with no field name
		line.part = sseData
		w.scan(openBrace)
	case c != ':':
		line.add(c)
		if !line.begun && line.is(byteOrderMark) {
			line.length, line.begun = 0, true
		}
	case line.is("data"):
		line.part = sseData
	case line.is("event"):
		line.part, line.length = sseEventType, 0
	default:
		w.reading.Failed = w.reading.Failed || line.is("error") // llama.cpp before b6523
		line.part = sseIgnored
	}
}

func (w *Watch) endSSELine() {
	line := &w.sse
	switch {
	case line.part == sseData:
		w.scan(lineFeed)
	case line.part == sseEventType:
		w.reading.Failed = w.reading.Failed || line.is("error")
	case line.part == sseName && line.length == 0:
		w.dropUnfinished()
	}
	line.part, line.length, line.begun = sseName, 0, true
}
