package browser

import (
	"testing"
	"time"

	"waitscope/scrape"
)

func TestAChangeIsMarkedAndListed(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	s.addIncident("flood")
	for i, model := range []string{"tiny", "<b>big</b>"} {
		at := tenPastThree.Add(time.Duration(14+i) * time.Second)
		s.store.AddSnapshotOf("gpu", &scrape.Snapshot{Time: at, Up: new(true), Model: model, Slots: new(1 + 3*i), Restarts: i})
	}
	const text = "The server gpu restarted: model from tiny to <b>big</b>; slots from 1 to 4"
	p := openPage(t, s.URL+incident)
	p.shows("#changes", "15:10:15", text)
	p.shows("#chart", "A change")
	// It is 20 s into a range of 30.
	p.require(`Math.abs(document.querySelector("#wait-lane .change").getBBox().x - (50 + (document.querySelector("#chart").clientWidth - 56) * 2 / 3)) < 1`)
	p.require(`(({ x, y }) => document.querySelector("#chart").dispatchEvent(new PointerEvent("pointermove", { clientX: x, clientY: y + 20 })))(
		document.querySelector("#wait-lane .change").getBoundingClientRect())`)
	p.shows("#chart-tip", text)
}
