//go:build linux

package faults

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

// statusMiB reads a figure of the kernel's for the process.
func (p *process) statusMiB(name string) uint64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	must(p.t, err)
	_, rest, _ := strings.Cut(string(status), name+":")
	var kib uint64
	_, err = fmt.Sscan(rest, &kib)
	must(p.t, err)
	return kib >> 10
}

// underCap runs work while the kernel refuses the process more than this much further memory, which would end it.
func (p *process) underCap(mib uint64, work func()) {
	p.wantWhole("")
	resident, limit := p.statusMiB("VmRSS"), (p.statusMiB("VmData")+mib)<<20
	must(p.t, unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	work()
	p.wantWhole("")
	p.t.Logf("resident: %d MiB before, and %d MiB at most", resident, p.statusMiB("VmHWM"))
}

func TestUnfinishedHeadersStayUnderACap(t *testing.T) {
	for name, line := range map[string]string{"short": "h%d:\r\n", "long": "h%d: " + strings.Repeat("a", 120) + "\r\n"} {
		t.Run(name, func(t *testing.T) {
			head := "POST " + chatPath + " HTTP/1.1\r\n"
			for i := 0; len(head) < 110_000; i += 10 {
				for j := range 10 {
					head += fmt.Sprintf(line, i+j)
				}
			}
			p := startProcess(t, startServer(t), t.TempDir(), nil, "--client-timeout", "2s")
			p.underCap(64, func() {
				together(400, func() {
					conn, err := net.Dial("tcp", strings.TrimPrefix(p.url, "http://"))
					if err != nil {
						t.Error(err)
						return
					}
					defer conn.Close()
					_, _ = io.WriteString(conn, head)
					_, _ = io.Copy(io.Discard, conn) // until it is refused, or its time is up
				})
			})
		})
	}
}

func TestBodiesAtTheGateStayUnderACap(t *testing.T) {
	const heldMiB, clients = 128, 30
	body := chatBody(realModel)
	body = body[:len(body)-1] + strings.Repeat(" ", 4<<20) + "}"
	server := startServer(t)
	p := startProcess(t, server, t.TempDir(), nil, "--max-concurrent", "1", "--max-body-mb", fmt.Sprint(heldMiB))
	p.underCap(heldMiB*5/4+48, func() {
		full := make(chan struct{})
		server.answerWith(stream("", func(*http.Request) string { <-full; return wholeReply }))
		var served atomic.Int64
		go func() {
			defer close(full)
			eventually(t, func() error { return p.wantMetric("waitscope_in_flight", clients) })
		}()
		together(clients, func() {
			for range 5 {
				if got := p.do(p.request(chatPath, clientKey, "", body)); got.body == wholeReply {
					served.Add(1)
				}
			}
		})
		must(t, want("requests served", served.Load(), 5*clients))
	})
}
