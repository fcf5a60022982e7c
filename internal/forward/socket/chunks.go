package socket

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"sync"
)

type connKey struct{}

// ConnContext is for the http.Server field of that name. It makes ChunksOf work.
func ConnContext(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// Chunks writes pieces of a chunked reply straight to its connection, past the two buffers and the
// Fprintf of net/http, which still writes the headers, the end and any trailers.
type Chunks struct{ conn net.Conn }

// ChunksOf is for a reply whose headers have been flushed. It returns nil unless net/http is sure
// to have chosen chunks. What else is written to the reply must be flushed before the next Write.
func ChunksOf(r *http.Request, status int, header http.Header) *Chunks {
	conn, known := r.Context().Value(connKey{}).(net.Conn)
	if !known || r.Proto != "HTTP/1.1" || r.Method == http.MethodHead || status != http.StatusOK ||
		header["Content-Length"] != nil || header["Transfer-Encoding"] != nil {
		return nil
	}
	return &Chunks{conn}
}

var frames = sync.Pool{New: func() any { return new([maxSmall]byte) }}

// Takes reports whether p is a piece for Write: not empty, which would end the reply, and small.
func (c *Chunks) Takes(p []byte) bool {
	return c != nil && len(p) > 0 && len(p) <= maxSmall-len("fff\r\n\r\n")
}

// Write sends p as one chunk.
func (c *Chunks) Write(p []byte) error {
	buffer := frames.Get().(*[maxSmall]byte)
	defer frames.Put(buffer)
	frame := strconv.AppendInt(buffer[:0], int64(len(p)), 16)
	frame = append(append(append(frame, "\r\n"...), p...), "\r\n"...)
	_, err := c.conn.Write(frame)
	return err
}
