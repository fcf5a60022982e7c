package http1

import (
	"bufio"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// dechunk feeds text in pieces of a size, and reports whether it is a whole body.
func dechunk(text string, size int) (data string, trailer http.Header, extra int, whole bool) {
	var d Dechunker
	for piece := range slices.Chunk([]byte(text), size) {
		n, more, err := d.Decode(piece)
		data, extra = data+string(piece[:n]), extra+more
		if err != nil {
			return data, nil, 0, false
		}
	}
	if !d.Ended() {
		return data, nil, 0, false
	}
	trailer, err := d.Trailer()
	return data, trailer, extra, err == nil
}

func TestDataIsGivenBeforeItsChunkHasEnded(t *testing.T) {
	if data, _, _, _ := dechunk("3\r\none\r\n20\r\ntwo", 100); data != "onetwo" {
		t.Errorf("got %q", data)
	}
}

func TestTheTrailerHasALimit(t *testing.T) {
	for size, want := range map[int]bool{3000: true, maxTrailer - 100: true, maxTrailer: false} {
		_, trailer, _, whole := dechunk("0\r\nNote: "+strings.Repeat("x", size)+"\r\n\r\n", 1000)
		if whole != want || whole && len(trailer.Get("Note")) != size {
			t.Errorf("a trailer of %d bytes: whole is %v", size, whole)
		}
	}
}

func FuzzChunksAreReadAsNetHTTPReadsThem(f *testing.F) {
	for _, seed := range []string{
		"3\r\none\r\nA;x=y \r\n0123456789\r\n0\r\n\r\nnext", "0\r\nA: b\r\nC: d\r\n e\r\n\r\n", "1\nx\r\n0\r\n\r\n",
		"1\r\nxy\r\n0\r\n\r\n", "g\r\n", "00000000000000001\r\nx\r\n0\r\n\r\n", "1 ;\r\nx\r\n0\r\n\r\n", "0\r\nno colon\r\n\r\n",
	} {
		f.Add(seed, uint8(0))
		f.Add(seed, uint8(200))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		text = text[:min(len(text), 2000)] // net/http's own limits lie beyond
		reader := bufio.NewReader(strings.NewReader("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + text))
		reply, err := http.ReadResponse(reader, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		want, err := io.ReadAll(reply.Body)
		data, trailer, extra, whole := dechunk(text, int(size)+1)
		if !whole && err == nil && strings.Count(text, "\n") != strings.Count(text, "\r\n") {
			return // net/http lets a trailer's lines end in a bare LF
		}
		if whole != (err == nil) {
			t.Fatalf("whole is %v, and net/http says %v", whole, err)
		}
		if whole && (data != string(want) || extra != reader.Buffered() || !reflect.DeepEqual(trailer, reply.Trailer)) {
			t.Errorf("got %q, %v and %d more; want %q, %v and %d", data, trailer, extra, want, reply.Trailer, reader.Buffered())
		}
	})
}
