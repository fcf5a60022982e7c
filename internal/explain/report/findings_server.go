package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"waitscope/internal/human"
	"waitscope/internal/store/history"
)

const (
	// minLoad tells a load from the bookkeeping that Ollama reports as one on every request.
	minLoad = time.Second
	// minReloads is how often a model is loaded before that is more than a cold start.
	minReloads = 3
	// outageNotice is how long a server may be down before a probe finds that.
	outageNotice = int64(2 * time.Second)
	// noServerError is the proxy's refusal of a request whose servers are all down or drained.
	noServerError = "upstream_unavailable"
)

// outageErrors are the error types of a server that is gone, or is coming back. The last is
// llama.cpp's "Loading model".
var outageErrors = map[string]bool{
	"upstream_broken": true, "incomplete_reply": true, "upstream_unreachable": true, "unavailable_error": true,
}

// outage is the requests that a server's being down cost.
type outage struct {
	failed, held incidents
	cutOff       int // of the failed, those that the server had
	times        history.Interval
	servers      counts // of the failed
}

// add reports whether the request failed for an outage.
func (o *outage) add(d *history.Digest, server *conditions) bool {
	if !failed(d) {
		if held := server.down.overlap(d.AtGate()); held > 0 {
			o.held.add(d, held, d.Key)
		}
		return false
	}
	end := history.Interval{Start: d.End(), End: d.End() + outageNotice}
	if !outageErrors[d.ErrorType] && server.down.overlap(end) == 0 {
		return false
	}
	o.failed.add(d, d.E2E, d.ErrorType)
	o.servers.add(d.Upstream)
	o.times = spanning(o.times, history.Interval{Start: d.End(), End: d.End() + 1})
	if d.ErrorType == "upstream_broken" || d.ErrorType == "incomplete_reply" {
		o.cutOff++
	}
	return true
}

func (b *builder) hadOutage() bool {
	o := &b.evidence.outage
	return o.failed.count+o.held.count+b.gauges.restarts > 0
}

// troubledServers returns the names of those that had an outage, where there are others too.
func (b *builder) troubledServers() []string {
	if !b.gauges.severalServers() && countNamed(b.Upstreams) < 2 && len(b.scope.Upstreams) == 0 {
		return nil
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(b.gauges.troubled)), maps.Keys(b.evidence.outage.servers))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// serverDown speaks of one server among several also where the others took all its requests.
func (b *builder) serverDown() *Finding {
	o, g, servers := &b.evidence.outage, b.gauges, b.troubledServers()
	if !b.hadOutage() && (len(servers) == 0 || g.downTime < time.Duration(outageNotice)) {
		return nil
	}
	subject, upstream := "The server ", ""
	if len(servers) == 1 {
		subject, upstream = "Server "+quoted(servers[0])+" ", servers[0]
	} else if len(servers) > 1 {
		subject = "Taking " + quoted(strings.Join(servers, `" and "`)) + " together, a server "
	}
	var what []string
	if g.restarts > 0 {
		what = append(what, "restarted"+only(g.restarts > 1, fmt.Sprintf(" %d times", g.restarts)))
	}
	if g.downTime > 0 {
		what = append(what, "was down or loading for about "+human.Duration(ms(g.downTime)))
	}
	text := subject + strings.Join(what, " and ") + "."
	if len(what) == 0 {
		text = subject + "dropped or turned away connections, as one does that crashes or restarts."
	}
	if o.failed.count > 0 {
		text += fmt.Sprintf(" That failed %s: %d cut off, and %d turned away.",
			human.Count(o.failed.count, "request"), o.cutOff, o.failed.count-o.cutOff)
	}
	if o.held.count > 0 {
		text += fmt.Sprintf(" %s waited at the gate for it, for %s at most.",
			human.Count(o.held.count, "request"), human.Duration(ms(o.held.worst.amount)))
	}
	var refused int
	if count := b.evidence.refusals.causes[noServerError]; count != nil {
		refused = *count
		text += fmt.Sprintf(" The proxy refused %s whose servers were all down or drained.", human.Count(refused, "request"))
	}
	times := g.outageTimes
	if o.failed.count > 0 {
		times = spanning(times, o.times)
	}
	return &Finding{
		Kind: KindServerDown, Upstream: upstream,
		Range: times.Range(), RequestID: cmp.Or(o.failed.worst.id, o.held.worst.id),
		Text: text + only(o.failed.count+o.held.count+refused == 0, " No request in this range is known to have suffered."),
		Advice: "If that was not planned, read the server's log, and the kernel's for a lack of memory, around " +
			Moment(times.Range().From) + times.Range().From.Local().Format(" MST."),
		Figures: figures{
			"count": float64(o.failed.count), "cut_off": float64(o.cutOff), "held": float64(o.held.count),
			"restarts": float64(g.restarts), "down_ms": ms(g.downTime),
		},
	}
}

// modelLoads counts a load once, however many requests waited for it.
type modelLoads struct {
	incidents                     // by model
	endOf     map[[3]string]int64 // by instance, server and model: its last load
	spellings map[string]string   // a model's name, by its history.ModelKey
	heldUp    int                 // requests
	unstated  bool                // some load times are only upper bounds
	queued    total               // before a load could begin
}

func (l *modelLoads) add(d *history.Digest) {
	if !d.Is(history.ColdStart) && d.Load < minLoad || failed(d) { // such as for a model that does not exist
		return
	}
	l.heldUp++
	if l.endOf == nil || len(l.endOf) >= maxCauses {
		l.endOf = map[[3]string]int64{}
	}
	start, lasted := d.Forwarded(), d.Load
	if lasted < 0 {
		lasted = max(0, d.Queue, d.QueueAndPrefill, d.InServer) // the load is somewhere in these
	}
	model := history.ModelKey(d.Model)
	where := [3]string{d.Instance, d.Upstream, model}
	if start > l.endOf[where] {
		l.incidents.add(d, lasted, model)
		l.unstated = l.unstated || d.Load < 0
		if l.spellings == nil {
			l.spellings = map[string]string{}
		}
		if l.causes[model] != nil {
			l.spellings[model] = d.Model
		}
		if queued := d.InQueue().Length(); d.Load >= 0 && queued > 0 {
			l.queued.add(queued)
		}
	}
	l.endOf[where] = max(l.endOf[where], start+int64(lasted))
}

func (b *builder) modelLoads() *Finding {
	loads := &b.evidence.loads
	if loads.count == 0 {
		return nil
	}
	key, count := loads.causes.commonest()
	model := loads.spellings[key]
	kind, text := KindReloads, fmt.Sprintf("Model %s was loaded %d times", quoted(model), count)
	if count < minReloads {
		kind, text = KindColdStart, fmt.Sprintf("A cold start: model %s was not in memory, and was loaded %s",
			quoted(model), human.Count(count, "time"))
	}
	if count < loads.count {
		text += fmt.Sprintf(", and other models %s", human.Count(loads.count-count, "time"))
	}
	about := "about"
	if loads.unstated {
		about = "at most"
	}
	text += fmt.Sprintf(". That held up %s, for %s %s a load.", human.Count(loads.heldUp, "request"), about, human.Duration(loads.mean()))
	if queued := loads.queued; queued.count > 0 {
		text += fmt.Sprintf(" %s also queued for %s on average, until other requests had freed the memory.",
			human.Count(queued.count, "load"), human.Duration(queued.ms/float64(queued.count)))
	}
	advice := sentence(b.evidence.remedies().keepModels)
	if kind == KindColdStart {
		advice += " After the server starts, send one request to load the model before users do."
	}
	f := loads.finding(kind, figures{"model_loads": float64(count), "cold_starts": float64(loads.heldUp)}, text, advice)
	f.Model = model
	return f
}
