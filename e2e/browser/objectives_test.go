package browser

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"waitscope/internal/alert"
	"waitscope/internal/alert/objective"
	"waitscope/internal/explain/admin"
)

func TestObjectivesAndTheirBreach(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror="console.log(1)">`
	status := alert.Status{
		Objectives: []alert.ObjectiveStatus{
			{
				Name: "chat", Text: "95% of the requests of key " + markup, Target: 0.95, WindowMs: 600e3, State: alert.Breached, Share: new(0.9499),
				Counts:     objective.Counts{InTime: 9499, Late: 490, Waiting: 6, GaveUp: 3, Refused: 2, Unknown: 7, Estimated: 1},
				BreachedAt: tenPastThree.Add(5 * time.Second),
			},
			{Name: "strict", Target: 0.9995, State: alert.Met, Share: new(0.9996), Counts: objective.Counts{InTime: 9996, Failed: 4}},
			{Name: "night", Target: 0.5, State: alert.NoRequests},
		},
		Webhooks: []alert.WebhookStatus{{Name: "slack", Pending: 1, Problem: "it takes no connection"}},
	}
	var s *site
	s = startSite(t, func(o *admin.Options) {
		o.Alerts = func() (current alert.Status) {
			s.edit(func() { current = status })
			return current
		}
	})
	s.addIncident("batch")
	p := openPage(t, s.URL)
	p.shows("#banners", "Objective chat is breached. It says that 95% of the requests of key "+markup, "Webhook slack fails: it takes no connection. 1 message will be tried again.")
	p.shows("#objectives", "chat Breached since", markup, "≈94.9% of 10,000 490 late, 6 still waiting, 3 gave up, 2 refused; 7 not known",
		"strict Met 99.96% of 10,000 4 failed", "night No requests – –")
	p.click("#objectives a")
	p.shows("#waterfall", "alice")
	p.do(chromedp.EmulateViewport(390, 800))
	p.await(`document.documentElement.scrollWidth <= innerWidth`)

	s.edit(func() {
		status = alert.Status{Objectives: []alert.ObjectiveStatus{}, Webhooks: []alert.WebhookStatus{}}
	})
	p.await(`document.getElementById("objectives").hidden && !document.querySelector("#banners .banner")`)
}
