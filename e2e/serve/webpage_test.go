package serve_test

import (
	"context"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"waitscope/e2e/internal/rig"
)

// The browser asks for a password, and the client key is that password.
func TestLlamaWebPageWithABasicPassword(t *testing.T) {
	for name, old := range map[string]bool{"newest": false, "oldest": true} {
		t.Run(name, func(t *testing.T) {
			p := inFront(t, rig.StartLlama(t, rig.ServerOptions{Old: old, Args: []string{"--n-predict", "8"}}))
			request := rig.NewRequest(t, p.URL+"/", "", "")
			request.Header.Set("Accept", "text/html")
			if reply := rig.Do(t, request); reply.Status != 401 || !strings.HasPrefix(reply.Header.Get("WWW-Authenticate"), "Basic ") {
				t.Fatalf("without a key: status %d, challenge %q", reply.Status, reply.Header.Get("WWW-Authenticate"))
			}

			browser := startBrowser(t)
			rig.Must(t, chromedp.Do(browser,
				// A password in the address stands in for the dialog; the browser then remembers it.
				chromedp.Navigate(strings.Replace(p.URL, "://", "://anyone:"+rig.ClientKey+"@", 1)+"/props"),
				chromedp.Navigate(p.URL),
			))
			rig.Eventually(t, "the page to ask for the server's properties", func() bool {
				asked := 0
				for _, record := range p.Records() {
					if record.Path == "/props" && record.Status == 200 {
						asked++
					}
				}
				return asked > 1
			})
			rig.Must(t, chromedp.Do(browser, chromedp.SendKeys(chromedp.CSS("textarea:enabled"), "the queue\r")))

			checkRecord(t, p.Inferences(1)[0], fields{"outcome": "ok", "key": "default", "stream": true, "output_tokens": 8, "ttft_ms": present})
			for _, record := range p.Records() {
				if record.Status == 403 {
					t.Logf("the page was refused %s %s", record.Method, record.Path)
				}
			}
		})
	}
}

func startBrowser(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 3*rig.Patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(rig.Part(t, "chromium")), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return ctx
}
