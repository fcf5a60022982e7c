package upstream

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"sync"
)

var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 8<<10) }}

var messages = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// SendWhole writes a request whose body is small and in memory, in one write.
func (c *Conn) SendWhole(request *http.Request) error {
	message := messages.Get().(*bytes.Buffer)
	defer messages.Put(message)
	message.Reset()
	err := request.Write(message)
	if err == nil {
		_, err = c.stream.Write(message.Bytes())
	}
	c.sent.Store(err == nil)
	return err
}

// Send writes the request. Its body goes on piece by piece as it is read.
func (c *Conn) Send(request *http.Request) error {
	writer := writers.Get().(*bufio.Writer)
	writer.Reset(copier{c.stream})
	err := request.Write(writer)
	if err == nil {
		err = writer.Flush()
	}
	writer.Reset(nil)
	writers.Put(writer)
	c.sent.Store(err == nil)
	return err
}

const (
	smallCopy = 4 << 10
	largeCopy = 256 << 10
)

var largeBuffers = sync.Pool{New: func() any { return new([largeCopy]byte) }}

// copier makes bufio.Writer hand a body over rather than gather it.
type copier struct{ io.Writer }

// ReadFrom uses a large buffer only once the sender has filled a small one, so that a crowd of
// clients who dribble cannot hold much memory.
func (c copier) ReadFrom(body io.Reader) (total int64, err error) {
	buffer := make([]byte, smallCopy)
	for {
		n, readErr := body.Read(buffer)
		if n > 0 {
			if _, err := c.Write(buffer[:n]); err != nil {
				return total, err
			}
			total += int64(n)
		}
		if readErr == io.EOF {
			return total, nil
		} else if readErr != nil {
			return total, readErr
		}
		if n == smallCopy && len(buffer) == smallCopy {
			large := largeBuffers.Get().(*[largeCopy]byte)
			defer largeBuffers.Put(large) // runs at most once, since the buffer is large from here on
			buffer = large[:]
		}
	}
}
