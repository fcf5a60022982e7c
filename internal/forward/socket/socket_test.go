package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pair(t *testing.T) (near, far net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	dialed, err := net.Dial("tcp", listener.Addr().String())
	check(t, err)
	far, err = listener.Accept()
	check(t, err)
	t.Cleanup(func() { dialed.Close(); far.Close() })
	check(t, dialed.(*net.TCPConn).SetWriteBuffer(1<<16)) // so that writes wait, and are cut short
	return Wrap(dialed.(*net.TCPConn)), Wrap(far.(*net.TCPConn))
}

func TestBytesArriveWholeInPiecesOfAnySize(t *testing.T) {
	near, far := pair(t)
	sent := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		defer near.Close()
		sizes := rand.New(rand.NewPCG(1, 2))
		for rest := sent; len(rest) > 0; {
			size := min(len(rest), sizes.IntN(1<<sizes.IntN(19)))
			if n, err := near.Write(rest[:size]); n != size || err != nil {
				t.Errorf("wrote %d of %d: %v", n, size, err)
				return
			}
			rest = rest[size:]
		}
	}()
	var got bytes.Buffer
	_, err := io.CopyBuffer(struct{ io.Writer }{&got}, struct{ io.Reader }{far}, make([]byte, 700))
	if check(t, err); !bytes.Equal(got.Bytes(), sent) {
		t.Errorf("got %d bytes that differ from the %d sent", got.Len(), len(sent))
	}
}

func TestErrorsAreThoseOfPackageNet(t *testing.T) {
	near, _ := pair(t)
	expect := func(op string, want, err error) {
		t.Helper()
		if failed, ok := errors.AsType[*net.OpError](err); !ok || failed.Op != op || !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", op, err, want)
		}
	}
	check(t, near.SetDeadline(time.Now().Add(20*time.Millisecond)))
	var err error
	for err == nil {
		_, err = near.Write(make([]byte, 1000))
	}
	expect("write", os.ErrDeadlineExceeded, err)
	_, err = near.Read(make([]byte, 1))
	expect("read", os.ErrDeadlineExceeded, err)

	check(t, near.SetDeadline(time.Time{}))
	time.AfterFunc(10*time.Millisecond, func() { near.Close() })
	_, err = near.Read(make([]byte, 1))
	expect("read", net.ErrClosed, err)
}
