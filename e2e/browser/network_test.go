package browser

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"golang.org/x/sys/unix"

	"waitscope/e2e/internal/rig"
	"waitscope/internal/tools/sim"
)

const (
	// lanAddress exists only inside the test's own network namespace.
	lanAddress     = "10.77.0.1"
	insideVariable = "WAITSCOPE_TEST_IN_NAMESPACE"
)

// inOwnNetwork runs the test again in a network namespace that leads nowhere, and reports whether
// this is that run.
func inOwnNetwork(t *testing.T) bool {
	if os.Getenv(insideVariable) != "" {
		addLANAddress(t)
		return true
	}
	rig.Part(t, "chromium")
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	again.Env = append(os.Environ(), insideVariable+"=1", "WAITSCOPE_BINARY="+rig.Binary(t))
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() != 0 {
		again.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		again.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		again.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	output, err := again.CombinedOutput()
	if again.Process == nil {
		t.Skipf("cannot make a network namespace: %v", err)
	}
	if err == nil && strings.Contains(string(output), "--- SKIP: "+t.Name()+" ") {
		t.Skipf("in the namespace:\n%s", output)
	}
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("in the namespace: %v\n%s", err, output)
	}
	return false
}

func addLANAddress(t *testing.T) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	rig.Must(t, err)
	defer unix.Close(socket)
	device, err := unix.NewIfreq("lo")
	rig.Must(t, err)
	device.SetUint16(unix.IFF_UP)
	// Some systems let anyone make a namespace, but give no rights within it.
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, device); err != nil {
		t.Skipf("cannot set up the namespace's network: %v", err)
	}
	alias, err := unix.NewIfreq("lo:1")
	rig.Must(t, err)
	rig.Must(t, alias.SetInet4Addr(net.ParseIP(lanAddress).To4()))
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias); err != nil {
		t.Skipf("cannot give the namespace an address: %v", err)
	}
}

// testCertificate returns httptest's certificate as waitscope's flags, and has the browser and
// rig.Client trust it. The namespace's process runs no other test.
func testCertificate(t *testing.T) (flags []string) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	rig.Must(t, err)
	for flag, block := range map[string]*pem.Block{
		"tls-cert": {Type: "CERTIFICATE", Bytes: server.Certificate().Raw}, "tls-key": {Type: "PRIVATE KEY", Bytes: key},
	} {
		path := filepath.Join(t.TempDir(), flag)
		rig.Must(t, os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
		flags = append(flags, "--"+flag, path)
	}
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	rig.Client.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: roots}
	digest := sha256.Sum256(server.Certificate().RawSubjectPublicKeyInfo)
	trustedPublicKey = base64.StdEncoding.EncodeToString(digest[:])
	return flags
}

func TestAnAdminAddressOffLoopback(t *testing.T) {
	t.Parallel()
	if !inOwnNetwork(t) {
		return
	}
	server := httptest.NewServer(sim.New(sim.Options{TokenInterval: 100 * time.Millisecond}))
	t.Cleanup(server.Close)
	for scheme, flags := range map[string][]string{"http": nil, "https": testCertificate(t)} {
		t.Run(scheme, func(t *testing.T) {
			clients, admin := rig.FreeAddress(t), strings.Replace(rig.FreeAddress(t), "127.0.0.1", lanAddress, 1)
			rig.Start(t, rig.Command{
				Path:  rig.Binary(t),
				Args:  append([]string{"serve", "--upstream", server.URL, "--listen", clients, "--admin-listen", admin}, flags...),
				Env:   []string{"WAITSCOPE_API_KEY=" + rig.ClientKey, "WAITSCOPE_ADMIN_KEY=" + rig.AdminKey},
				Ready: rig.Listens(admin),
			})
			useFromAnotherHost(t, &rig.Proxy{URL: scheme + "://" + clients, AdminURL: scheme + "://" + admin})
		})
	}
}

func useFromAnotherHost(t *testing.T, waitscope *rig.Proxy) {
	secure := strings.HasPrefix(waitscope.AdminURL, "https:")
	ended := startStream(t, waitscope, rig.ClientKey, 3000)
	p := openPage(t, waitscope.AdminURL, "401")
	p.shows("#sign-in", "monitor or admin key")
	p.require(`isSecureContext === %s && document.getElementById("sign-in-clear").hidden === %s`, secure, secure)
	p.enter("sign-in-key", rig.AdminKey)
	p.shows("#server, #flight", "Up", "Decode")

	p.click("#flight button")
	p.click("#cancel-confirm")
	<-ended
	p.do(chromedp.MouseEvent(chromedp.MouseMoved, 0, 0))
	p.shows("#waterfall", "Ended by the admin key admin")

	p.click("#metrics-link")
	p.shows("#metrics", "# TYPE waitscope_")
	p.click("#metrics button")

	p.click("#range [data-action=copy-link]")
	if secure {
		p.shows("#toast", "Link copied")
	} else {
		p.await(`document.getElementById("link").open && document.getElementById("link-text").value.startsWith(%s)`, waitscope.AdminURL+"/?from=")
	}
	p.requireNotKept(rig.AdminKey)
}
