package steady_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"waitscope/e2e/internal/rig"
	"waitscope/internal/admit/keys"
)

func TestAReloadChangesAllOrNothing(t *testing.T) {
	const secret = "a-key-from-the-config-file"
	first, second := startScripted(t), startScripted(t)
	config := rig.WriteFile(t, "waitscope.yaml", "upstream: "+first.URL+"\n")
	p := rig.StartProxy(t, rig.ProxyOptions{Server: new(rig.Server), Env: []string{"WAITSCOPE_CONFIG=" + config, "WAITSCOPE_ADMIN_KEY="}})
	reload := func(text string) rig.Result {
		rig.Must(t, os.WriteFile(config, []byte(text), 0o600))
		return rig.Run(t, p.Subcommand("reload"))
	}
	good := "upstream: " + second.URL + "\nmax_concurrent: 3\nroutes: [{method: GET, path: /own, role: client}]\n" +
		"keys:\n  - {name: new, hash: '" + keys.Hash(secret) + "'}\n"
	for more, complaint := range map[string]string{
		"history_max_mb: 5\n": "history_max_mb needs a restart", "gate_max_wiat: 1s\n": "gate_max_wiat", "upstream_ca: /absent.pem\n": "absent.pem",
	} {
		if result := reload(good + more); result.ExitCode == 0 || !strings.Contains(result.Stderr, complaint) {
			t.Errorf("%q: got %+v", more, result)
		}
		if reply := rig.Post(t, p.URL+chatPath, secret, chatBody(1)); reply.Status != http.StatusUnauthorized {
			t.Errorf("%q: the new key got %d", more, reply.Status)
		}
	}
	rig.Must(t, os.Rename(p.RequestLog, p.RequestLog+".1"))
	if result := reload(good); result.ExitCode != 0 || !strings.Contains(result.Stdout, "upstream, max_concurrent, keys, routes") {
		t.Fatalf("got %+v", result)
	}
	rig.Eventually(t, "a new request log", func() bool { _, err := os.Stat(p.RequestLog); return err == nil })
	record := p.Record(rig.Post(t, p.URL+chatPath, secret, chatBody(1)).ID())
	if _, peak := second.count(0); peak != 1 || record.Key != "new" || record.GateLimit == nil || *record.GateLimit != 3 {
		t.Errorf("the new server had %d, and the Record is %+v", peak, record)
	}
	if reply := rig.Get(t, p.URL+"/own", secret); reply.Status != http.StatusNotFound {
		t.Errorf("the new route got %d, not the server's answer", reply.Status)
	}
}

func writeCertificate(t *testing.T, dir string, serial int64) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	rig.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	rig.Must(t, err)
	for name, block := range map[string]*pem.Block{"cert": {Type: "CERTIFICATE", Bytes: certificate}, "key": {Type: "PRIVATE KEY", Bytes: key}} {
		rig.Must(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
}

func TestARenewedCertificateIsPickedUpAndABrokenOneIsNot(t *testing.T) {
	dir, address := t.TempDir(), rig.FreeAddress(t)
	writeCertificate(t, dir, 1)
	p := rig.Start(t, rig.Command{Path: rig.Binary(t), Dir: dir, Ready: rig.Listens(address), Args: []string{
		"serve", "--listen", address, "--admin-listen", "127.0.0.1:0", "--upstream", startScripted(t).URL, "--tls-cert", "cert", "--tls-key", "key",
	}})
	serial := func() int64 {
		conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true}) //nolint:gosec // only its number matters
		rig.Must(t, err)
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].SerialNumber.Int64()
	}
	rig.Must(t, os.WriteFile(filepath.Join(dir, "cert"), []byte("half written"), 0o600))
	rig.Eventually(t, "a warning", func() bool { return strings.Contains(p.Log(), "last good certificate") })
	if got := serial(); got != 1 {
		t.Errorf("the certificate is number %d", got)
	}
	writeCertificate(t, dir, 2)
	rig.Eventually(t, "the new certificate", func() bool { return serial() == 2 })
}

func TestSIGTERMFailsReadyzFirstAndThenFreesBothAddresses(t *testing.T) {
	server := startScripted(t)
	p := rig.StartProxy(t, rig.ProxyOptions{Server: server.Server, Args: []string{"--shutdown-delay", "3s", "--shutdown-timeout", "5m"}})
	p.AwaitServer()
	held, err := rig.Client.Do(rig.NewRequest(t, p.URL+chatPath, rig.ClientKey, chatBody(endless)))
	rig.Must(t, err)
	defer held.Body.Close()
	p.Signal(syscall.SIGTERM)
	rig.Eventually(t, "/readyz to fail", func() bool { return rig.Get(t, p.AdminURL+"/readyz", "").Status == 503 })
	conn, err := net.Dial("tcp", strings.TrimPrefix(p.URL, "http://"))
	rig.Must(t, err)
	conn.Close()

	next := p.Command
	next.Ready = nil
	successor := rig.Start(t, next)
	rig.Eventually(t, "the new process to serve", func() bool { return strings.Contains(successor.Log(), "msg=serving") })
	if !p.Running() {
		t.Error("the old process has ended before its stream")
	}
	server.finish()
	if status := p.Wait(); status != 0 {
		t.Errorf("the exit status is %d", status)
	}
}
