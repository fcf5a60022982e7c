package status

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"waitscope/internal/human"
)

// Print writes the summary for people, under the JSON's keys. Unknown is a dash; the figures that
// only some servers have are left out instead.
func (s Summary) Print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(key, value string) { fmt.Fprintf(table, "%s\t%s\n", key, value) }
	known := func(key, value string) {
		if value != unknown {
			row(key, value)
		}
	}
	alarm := func(key string, raised *bool, meaning string) {
		if raised != nil && *raised {
			row(key, "true ("+meaning+")")
		}
	}
	row("server", Show(s.Server))
	row("build", Show(s.Build))
	row("state", Show(s.State))
	alarm("auth_failed", s.AuthFailed, "the server refuses its key")
	alarm("draining", s.Draining, "the proxy is shutting down")
	row("model_loaded", Show(s.ModelLoaded))
	row("model_name", Show(s.ModelName))
	if len(s.LoadedModels) > 1 {
		row("loaded_models", human.Plain(strings.Join(s.LoadedModels, ", ")))
	}
	row("threads", Show(s.Threads))
	row("ctx_size", Show(s.CtxSize))
	row("gpu_layers", Show(s.GPULayers))
	row("embeddings", Show(s.Embeddings))
	row("memory_usage_mb", sourced(s.MemoryUsageMB, s.MemorySource))
	row("slots", Show(s.Slots))
	row("running", sourced(s.Running, s.RunningSource))
	row("waiting", sourced(s.Waiting, s.WaitingSource))
	known("gate_waiting", Show(s.GateWaiting))
	known("grammar_queue", Show(s.GrammarQueue))
	known("prefill_queue", Show(s.PrefillQueue))
	known("decode_queue", Show(s.DecodeQueue))
	known("retractions", Show(s.Retractions))
	known("kv_cache_usage", Show(s.KVCacheUsage))
	known("cache_hit_ratio", Show(s.CacheHitRatio))
	row("completion_tokens", sourced(s.CompletionTokens, s.CompletionTokensSource))
	row("embedding_tokens", Show(s.EmbeddingTokens))
	row("total_requests", sourced(s.TotalRequests, s.TotalRequestsSource))
	known("restarts", Show(s.Restarts))
	known("ttft_mean_ms", s.means(s.TTFTMeanMs, new(SourceProxy), s.ServerTTFTMeanMs))
	known("queue_mean_ms", s.means(s.QueueMeanMs, s.QueueMeanSource, s.ServerQueueMeanMs))
	s.printLists(table)
	return table.Flush()
}

func (s Summary) printLists(table io.Writer) {
	if len(s.Upstreams) > 0 {
		fmt.Fprint(table, "\nUPSTREAM\tKIND\tSTATE\tROUTING\tIN FLIGHT\tLIMIT\tRUNNING\tWAITING\tREQUESTS\tTTFT MEAN MS\tMODELS\n")
	}
	for _, u := range s.Upstreams {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", human.Plain(u.Name), Show(u.Server), Show(u.State),
			human.Plain(string(u.Routing)), Show(u.InFlight), Show(u.Limit), marked(u.Running, u.RunningSource),
			marked(u.Waiting, u.WaitingSource), Show(u.TotalRequests), Show(u.TTFTMeanMs), u.modelWords())
	}
	if len(s.Workers) > 0 {
		fmt.Fprint(table, "\nWORKER\tROLE\tUP\tRUNNING\tWAITING\tPREFILL QUEUE\tDECODE QUEUE\n")
	}
	for _, w := range s.Workers {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", human.Plain(w.Address), Show(w.Role), Show(w.Up),
			Show(w.Running), Show(w.Waiting), Show(w.PrefillQueue), Show(w.DecodeQueue))
	}
	if len(s.SlotStates) > 0 {
		fmt.Fprint(table, "\nSLOT\tPROCESSING\tCTX SIZE\tDECODED TOKENS\n")
	}
	for _, slot := range s.SlotStates {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", strings.TrimSpace(human.Plain(slot.Model)+" "+strconv.Itoa(slot.ID)),
			Show(slot.Processing), Show(slot.CtxSize), Show(slot.DecodedTokens))
	}
}

// modelWords names the first few models.
func (u *Upstream) modelWords() string {
	const most = 3
	if len(u.Models) == 0 {
		return Show(u.ModelName)
	}
	words := human.Plain(strings.Join(u.Models[:min(len(u.Models), most)], ", "))
	if len(u.Models) > most {
		words += fmt.Sprintf(" and %d more", len(u.Models)-most)
	}
	return words
}

func marked(value *float64, source *Source) string {
	return human.About(value != nil && source != nil && *source == SourceEstimated, Show(value))
}

// means puts the server's mean beside ours.
func (s Summary) means(ours *float64, source *Source, theirs *float64) string {
	var parts []string
	if ours != nil {
		parts = append(parts, sourced(ours, source))
	}
	if theirs != nil {
		parts = append(parts, sourced(theirs, new(SourceServer)))
	}
	switch {
	case parts == nil:
		return unknown
	case s.MeanWindowS == nil:
		return strings.Join(parts, ", ") + ", since it started"
	}
	return strings.Join(parts, ", ") + ", in the last " + Show(s.MeanWindowS) + " s"
}

func sourced[T any](value *T, source *Source) string {
	if value == nil || source == nil {
		return Show(value)
	}
	return Show(value) + " (" + Show(source) + ")"
}

const unknown = "-"

// Show words a figure for a terminal.
func Show[T any](value *T) string {
	if value == nil {
		return unknown
	}
	if number, ok := any(*value).(float64); ok {
		return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(number, 'f', 3, 64), "0"), ".")
	}
	return human.Plain(fmt.Sprint(*value))
}
