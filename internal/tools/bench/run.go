package bench

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"waitscope/internal/app/version"
	"waitscope/scrape"
)

// Options is a run: what to send, where, and whom to tell.
type Options struct {
	Workload
	Server   scrape.Options // Upstream, Key, TLS, Kind, Slots, MetricsURL and Interval
	ProxyKey string         // used in place of Server.Key if the server turns out to be a waitscope
	Model    string         // found if empty
	SLOTTFT  time.Duration  // zero is none
	// QueueEstimates reads a batching server's histograms often, for the queue times that it does not state.
	QueueEstimates bool

	// These are called one at a time.
	OnProgress func(Progress)
	// OnWarning may be given the server's words, which could quote a prompt, so no Result holds them.
	OnWarning func(text string)
}

// Progress is how far a run has come.
type Progress struct {
	Stage               string
	Done, Failed, Total int
}

type runner struct {
	Options
	target  *target
	prompts promptSource

	mu       sync.Mutex // guards the rest, and the requests of the current round
	progress Progress
	reported map[string]bool // causes of failure
}

// Run sends the workload, which has passed Check. If ctx ends, the Result covers what had finished.
func Run(ctx context.Context, options Options) (*Result, error) {
	target, err := connect(ctx, options)
	if err != nil {
		return nil, err
	}
	defer target.close()
	r := &runner{
		Options: options, target: target, prompts: newPromptSource(&options.Workload),
		progress: Progress{Total: options.total()}, reported: map[string]bool{},
	}
	result := &Result{Version: formatVersion, Waitscope: version.String(), Time: time.Now().UTC()}
	if err := r.warmUp(ctx); err != nil {
		return nil, err
	}
	if problem := target.described.Problem; problem != nil {
		r.OnWarning("cannot read the server's own figures: " + problem.Error())
	}
	result.Levels = r.measure(ctx)
	result.Setup = r.setup()
	result.Interrupted = ctx.Err() != nil
	result.SLO = sloOf(result.Levels, r.SLOTTFT)
	if !result.Interrupted {
		result.Sweep = sweepOf(result.Levels)
	}
	return result, nil
}

// warmUp fails only on a refusal that every other request would meet too.
func (r *runner) warmUp(ctx context.Context) error {
	r.enter("warm-up")
	for index := 0; index < r.Warmup && ctx.Err() == nil; index++ {
		request := r.target.send(ctx, r.prompts.prompt(index))
		switch request.Status {
		case http.StatusUnauthorized, http.StatusForbidden:
			return fmt.Errorf("%w (%s)", r.target.keyError(), request.complaint)
		case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusUnprocessableEntity:
			return fmt.Errorf("the warm-up request was refused (%s); check --base, --model and the prompt's size", request.complaint)
		}
		r.finish(nil, request)
	}
	return nil
}

// measure takes the levels in turn within each round, so that drift falls on all of them alike.
func (r *runner) measure(ctx context.Context) []Level {
	loads := r.loads()
	rounds := make([][]*round, len(loads))
	for number := 1; number <= r.Rounds; number++ {
		for i := 0; i < len(loads) && ctx.Err() == nil; i++ {
			stage := loads[i].String()
			if r.Rounds > 1 {
				stage += fmt.Sprintf(", round %d of %d", number, r.Rounds)
			}
			r.enter(stage)
			if round := r.round(ctx, loads[i]); len(round.requests) > 0 {
				rounds[i] = append(rounds[i], round)
			}
		}
	}
	levels := []Level{}
	for i, load := range loads {
		if len(rounds[i]) > 0 {
			levels = append(levels, summarise(load, rounds[i]))
		}
	}
	return levels
}

func (r *runner) round(ctx context.Context, load Load) *round {
	watch := r.target.watch(ctx)
	round := &round{start: time.Now()}
	drive(ctx, load, r.count(load), r.Seed, func(index int, due time.Time) {
		request := r.target.send(ctx, r.prompts.prompt(index))
		if !due.IsZero() {
			request.lateMs = new(max(0, milliseconds(request.Time.Sub(due))))
		}
		r.finish(round, request)
	})
	watch.end(ctx, round)
	r.target.estimates.fillIn(ctx, round)
	return round
}

func (r *runner) enter(stage string) {
	r.progress.Stage = stage
	r.OnProgress(r.progress)
}

func (r *runner) finish(into *round, request request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if request.failure != "" {
		r.progress.Failed++
		if !r.reported[request.failure] {
			r.OnWarning("a request failed: " + request.complaint)
		}
		r.reported[request.failure] = true
	}
	if into != nil {
		request.complaint = ""
		into.requests = append(into.requests, request)
	}
	r.progress.Done++
	r.enter(r.progress.Stage)
}

func (r *runner) setup() Setup {
	server := r.target.described
	setup := Setup{
		Base: r.Server.Upstream.String(), ThroughProxy: r.target.isProxy,
		Server: server.Kind, Build: server.Build, Model: r.target.model, ContextPerSlot: server.ContextSize, Slots: server.Slots,
		MaxTokens: r.MaxTokens, PromptsDigest: digest(r.Prompts),
		PrefixCache: r.PrefixCache, Seed: r.Seed, Warmup: r.Warmup,
	}
	for _, model := range server.Models {
		if model.Name == setup.Model || model.Name == setup.Model+":latest" {
			setup.Slots, setup.ContextPerSlot = cmp.Or(model.Slots, setup.Slots), cmp.Or(model.ContextSize, setup.ContextPerSlot)
		}
	}
	if len(r.Prompts) == 0 {
		setup.PromptWords = r.PromptWords
	}
	for _, load := range r.loads() {
		setup.Counts = append(setup.Counts, r.count(load))
		if load.Rate > 0 {
			setup.Clients, setup.Rates = r.Clients, append(setup.Rates, load.Rate)
		} else {
			setup.Clients = append(setup.Clients, load.Clients)
		}
	}
	return setup
}
