package dialect

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func TestTheModelIsReadFromAnyBody(t *testing.T) {
	const model = "modèle/8b"
	// The bytes of Ģ in UTF-16 hold a quotation mark.
	plain := `{"prompt":"` + strings.Repeat("Ģ model=no ", 500) + `","model":"` + model + `"}`
	check := func(name, coding, body string) {
		t.Helper()
		for _, size := range []int{1, 1000, len(body)} {
			r := NotInference.NewRequest(http.Header{"Content-Encoding": {coding}})
			blocks := slices.Collect(slices.Chunk([]byte(body), size))
			for _, block := range blocks {
				r.Feed(block)
			}
			r.Close()
			r.Reread(blocks)
			if r.Model != model || string(bytes.Join(blocks, nil)) != body {
				t.Errorf("%s in pieces of %d: got the model %q, or the body has changed", name, size, r.Model)
			}
		}
	}
	for name, wide := range map[string]encoding.Encoding{
		"UTF-8 with a mark":    unicode.UTF8BOM,
		"UTF-16LE":             unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"UTF-16BE":             unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		"UTF-16LE with a mark": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE with a mark": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"UTF-32BE":             utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM),
		"UTF-32LE with a mark": utf32.UTF32(utf32.LittleEndian, utf32.UseBOM),
	} {
		body, _ := wide.NewEncoder().String(plain)
		check(name, "", body)
	}
	for coding, compress := range map[string]func(io.Writer) io.WriteCloser{
		"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		"br":      func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) },
		"zstd": func(w io.Writer) io.WriteCloser {
			encoder, _ := zstd.NewWriter(w)
			return encoder
		},
	} {
		var body strings.Builder
		w := compress(&body)
		_, _ = io.WriteString(w, plain)
		w.Close()
		check(coding, coding, body.String())
	}
	// A piece of the long field begins like a field.
	check("a form", "", "a=b&model=mod%C3%A8le%2F8b&data="+strings.Repeat("x", 4*maxFieldBytes-len("data="))+"model=no")
}
