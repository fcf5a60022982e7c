package dialect

import (
	"bytes"
	"net/http"
	"strings"
)

// Framing is how a stream parts its events.
type Framing uint8

// The framings. NoFraming stands for an unknown one too.
const (
	NoFraming Framing = iota
	Events            // server-sent events
	Lines             // a JSON object a line
)

// StreamFraming returns the framing that every server gives a stream from e.
func (e *Endpoint) StreamFraming() Framing {
	switch {
	case e.freeForm || !e.Generates || len(e.Paths) == 0:
		return NoFraming
	case strings.HasPrefix(e.Paths[0], "/api/"):
		return Lines
	}
	return Events
}

// FramingOf returns the framing of a reply with these headers.
func FramingOf(header http.Header) Framing {
	if coding := header.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return NoFraming
	}
	switch framingOf(header) {
	case framingSSE:
		return Events
	case framingLines:
		return Lines
	default:
		return NoFraming
	}
}

// ContentType is for Events or Lines.
func (f Framing) ContentType() string {
	if f == Lines {
		return "application/x-ndjson"
	}
	return "text/event-stream"
}

// Filler returns bytes that clients ignore between two events. An empty line would fail in Ollama's.
func (f Framing) Filler() []byte {
	if f == Lines {
		return []byte(" ")
	}
	return []byte(": keep-alive\n\n")
}

// IsBetweenEvents takes the last four bytes of a stream, or all of a shorter one.
func (f Framing) IsBetweenEvents(tail []byte) bool {
	ends := func(with string) bool { return bytes.HasSuffix(tail, []byte(with)) }
	switch f {
	case Events:
		return len(tail) == 0 || ends("\n\n") || ends("\n\r\n") || ends("\r\r")
	case Lines:
		return len(tail) == 0 || ends("\n")
	default:
		return false
	}
}

// HasEnded reports whether a stream's last event has passed.
func (w *Watch) HasEnded() bool { return w.Facts().Ended }
