package upstream

import (
	"cmp"
	"errors"
	"io"
	"net/http"

	"waitscope/internal/forward/http1"
)

// chunkedBody gives whatever data has come, even from a chunk that has not ended.
type chunkedBody struct {
	conn   *Conn
	reply  *http.Response
	chunks http1.Dechunker
	err    error
}

func (b *chunkedBody) Read(p []byte) (data int, err error) {
	for data == 0 && b.err == nil {
		n, readErr := b.conn.read(p)
		var extra int
		data, extra, b.err = b.chunks.Decode(p[:n])
		switch {
		case b.err != nil:
		case b.chunks.Ended():
			b.reply.Close = b.reply.Close || extra > 0
			b.reply.Trailer, err = b.chunks.Trailer()
			b.err = cmp.Or(err, io.EOF)
		case errors.Is(readErr, io.EOF):
			b.err = io.ErrUnexpectedEOF
		default:
			b.err = readErr
		}
	}
	return data, b.err
}

func (b *chunkedBody) Close() error { return nil }
