package dialect

import (
	"compress/gzip"
	"compress/zlib"
	"io"
	"iter"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"waitscope/internal/measure/known"
)

const (
	maxDecodedBytes = 512 << 20
	maxZstdWindow   = 8 << 20 // what HTTP allows
	maxFieldBytes   = 256
)

// encodedBody reads a body that is compressed or is a form. The libraries for those pull their
// input and we are handed ours, so they run as a coroutine.
type encodedBody struct {
	resume  func() (struct{}, bool)
	stop    func()
	yield   func(struct{}) bool
	pending []byte
}

// newEncodedBody returns nil for a body that can be scanned as it is.
func newEncodedBody(r *Request, header http.Header) *encodedBody {
	coding := strings.ToLower(strings.TrimSpace(header.Get("Content-Encoding")))
	var boundary string
	if contentType := header.Get("Content-Type"); len(contentType) > len("multipart/form-data") {
		if kind, parameters, _ := mime.ParseMediaType(contentType); strings.HasPrefix(kind, "multipart/") {
			boundary = parameters["boundary"]
		}
	}
	if (coding == "" || coding == "identity") && boundary == "" {
		return nil
	}
	body := new(encodedBody)
	body.resume, body.stop = iter.Pull(func(yield func(struct{}) bool) {
		body.yield = yield
		plain, err := decompress(coding, body)
		if err != nil {
			return
		}
		defer plain.Close()
		if limited := io.LimitReader(plain, maxDecodedBytes); boundary != "" {
			r.readParts(multipart.NewReader(limited, boundary))
		} else {
			_, _ = io.Copy(scanWriter{r}, limited) // a broken body yields fewer fields
		}
	})
	return body
}

func (b *encodedBody) feed(p []byte) {
	b.pending = p
	b.resume()
	b.pending = nil
}

func (b *encodedBody) Read(p []byte) (int, error) {
	for len(b.pending) == 0 {
		if !b.yield(struct{}{}) {
			return 0, io.EOF
		}
	}
	n := copy(p, b.pending)
	b.pending = b.pending[n:]
	return n, nil
}

func decompress(coding string, body io.Reader) (io.ReadCloser, error) {
	switch coding {
	case "gzip", "x-gzip":
		return gzip.NewReader(body)
	case "deflate":
		return zlib.NewReader(body)
	case "br":
		return io.NopCloser(brotli.NewReader(body)), nil
	case "zstd":
		decoder, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(body), nil
}

type scanWriter struct{ request *Request }

func (w scanWriter) Write(p []byte) (int, error) {
	w.request.scan(p)
	return len(p), nil
}

func (r *Request) readParts(parts *multipart.Reader) {
	for {
		part, err := parts.NextPart()
		if err != nil {
			r.Stream = r.Stream.Or(known.Of(false))
			return
		}
		head, _ := io.ReadAll(io.LimitReader(part, maxFieldBytes))
		rest, _ := io.Copy(io.Discard, part)
		r.Demands.ModelURL = r.Demands.ModelURL || part.FormName() == "model_url"
		if part.FileName() != "" {
			r.prompt.attachments++
			continue
		}
		r.size += int64(len(head)) + rest
		r.formWeight += weighFromStart(head, len(head)+int(rest))
		r.setField(part.FormName(), string(head))
	}
}

func (r *Request) setField(name, text string) {
	switch name {
	case "model", "model_name":
		r.Model = text
	case "stream":
		r.Stream = known.Of(strings.EqualFold(text, "true"))
	}
}
