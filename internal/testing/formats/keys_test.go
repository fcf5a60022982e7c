package formats

import (
	"encoding/json"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"waitscope/internal/admit/keys"
)

// batchSecret was made for these files, and opens nothing else.
const batchSecret = "ws-usgnerpfzvjhttb6wzdzvwrzoq"

func TestKeysOpenWholeAndStaySoWhenAddedTo(t *testing.T) {
	dir := dataDir(t, "keys.json")
	before := must(keys.List(dir))
	requireContent(t, "keys.json", stored("keys.json"), map[string]any{"version": 1, "keys": before})

	check(keys.Add(dir, keys.Entry{Name: "new", Hash: keys.Hash("a new secret")}))
	after := must(keys.List(dir))
	if len(after) != len(before)+1 {
		t.Fatalf("%d keys became %d", len(before), len(after))
	}
	requireContent(t, "keys.json", stored("keys.json"), map[string]any{"version": 1, "keys": after[:len(before)]})
}

func TestUsageOpensWholeAndIsAddedTo(t *testing.T) {
	dir := dataDir(t, "keys.json", "usage.json")
	want := must(keys.ReadUsage(dir))
	requireContent(t, "usage.json", stored("usage.json"), map[string]any{"version": 1, "keys": want})

	synctest.Test(t, func(*testing.T) {
		time.Sleep(time.Until(released)) // usage is by the day
		ring := must(keys.Open(dir, nil, slog.New(slog.DiscardHandler)))
		defer ring.Close()
		done := must(must(ring.Identify(batchSecret)).Admit())
		done(100, false)
	})
	batch := want["batch"]
	batch.Requests, batch.Tokens, batch.LastUsed = batch.Requests+1, batch.Tokens+100, released
	want["batch"] = batch
	requireContent(t, "usage.json", must(json.Marshal(want)), must(keys.ReadUsage(dir)))
}
