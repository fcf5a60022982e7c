package serve_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"waitscope/e2e/internal/rig"
)

func TestARestartWithMoreSlotsIsRecordedAndCompared(t *testing.T) {
	const requests = 24
	server := rig.StartLlama(t, rig.ServerOptions{})
	p := inFront(t, server)
	burst := func() {
		var sent sync.WaitGroup
		for i := range requests {
			sent.Go(func() {
				rig.Post(t, p.URL+"/completion", rig.ClientKey, fmt.Sprintf(`{"prompt":"%02d","n_predict":16,"ignore_eos":true,"stream":true}`, i))
			})
		}
		sent.Wait()
	}
	report := func(args ...string) gjson.Result {
		return gjson.Parse(rig.Output(t, p.Subcommand(append([]string{"report", "--json"}, args...)...)))
	}
	burst()
	// A side ends when the server was last seen as it was.
	ended := p.Inferences(requests)[requests-1].Time
	rig.Eventually(t, "a scrape after the burst", func() bool {
		status := rig.Get(t, p.AdminURL+"/api/status", "")
		return status.JSON("sample_age_ms").Exists() && status.JSON("sample_age_ms").Float() < float64(time.Since(ended).Milliseconds()-200)
	})
	server.Stop()
	rig.StartLlama(t, rig.ServerOptions{Slots: 4, Address: strings.TrimPrefix(server.URL, "http://")})
	rig.Eventually(t, "the change", func() bool {
		rig.Get(t, p.AdminURL+"/api/status", "")
		return report().Get(`changes.#(kind=="restart").differences`).Exists()
	})
	burst()
	p.Inferences(2 * requests)
	p.Stop()

	compared := report("--compare", "last")
	if changes := compared.Get("changes").Array(); len(changes) != 1 || !strings.HasSuffix(changes[0].Get("text").String(), "restarted: slots from 1 to 4") {
		t.Errorf("the changes are %s", compared.Get("changes"))
	}
	if before, after := compared.Get("before.requests").Int(), compared.Get("after.requests").Int(); before != requests || after != requests {
		t.Errorf("%d requests before and %d after", before, after)
	}
	if compared.Get("load_differs").Bool() {
		t.Errorf("the same burst twice: %s", compared.Get("text"))
	}
}
