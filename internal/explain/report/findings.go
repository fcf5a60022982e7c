package report

// The kinds of Finding.
const (
	KindBehindOneKey   = "behind_one_key"
	KindQueueing       = "queueing"
	KindBypass         = "bypass"
	KindStarvation     = "starvation"
	KindCrowding       = "crowding"
	KindStillWaiting   = "still_waiting"
	KindAbandoned      = "abandoned"
	KindErrors         = "errors"
	KindRefusals       = "refusals"
	KindRetractions    = "retractions"
	KindReloads        = "reloads"
	KindCacheMisses    = "cache_misses"
	KindLongPrompts    = "long_prompts"
	KindSlowReader     = "slow_reader"
	KindTimeoutInFront = "timeout_in_front"
	KindServerDown     = "server_down"
	KindColdStart      = "cold_start"
	KindCacheEvictions = "cache_evictions"
	KindBatchFull      = "batch_full"
	KindKVCacheFull    = "kv_cache_full"
	KindPrefillBacklog = "prefill_backlog"
	KindPrefillStall   = "prefill_stall"
	KindServerQueue    = "server_queue"
	KindSlowReplica    = "slow_replica"
	KindUnseen         = "unseen_by_scrapes"
)

type figures = map[string]float64

// findings asks each rule in order of importance. A rule returns nil if it has nothing to say.
// Every Finding has advice.
func (b *builder) findings() []Finding {
	findings := []Finding{}
	for _, rule := range []func() *Finding{
		b.serverDown, b.queueing, b.bypass, b.batchFull, b.kvCacheFull, b.prefillBacklog,
		b.starvation, b.serverQueue, b.crowding,
		b.stillWaiting, b.timeoutInFront, b.gaveUp, b.failures, b.refusals, b.retractions, b.prefillStalls,
		b.slowReplica, b.modelLoads, b.cacheEvictions, b.cacheMisses, b.longPrompts, b.slowReaders, b.unseen,
	} {
		if finding := rule(); finding != nil {
			for name, figure := range finding.Figures {
				finding.Figures[name] = rounded(figure)
			}
			findings = append(findings, *finding)
		}
	}
	return findings
}

func keyName(key string) string {
	if key == "" {
		return "clients without a key"
	}
	return "key " + quoted(key)
}

// quoted escapes nothing: a page shows the name as text, and a terminal gets it through human.Plain.
func quoted(name string) string { return `"` + name + `"` }
