package formats

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"testing"

	"waitscope/internal/tools/bench"
)

func TestBaselineOpensWholeAndCanBeComparedAndReplaced(t *testing.T) {
	path := filepath.Join(release, "baseline.json")
	baseline := must(bench.OpenBaseline(path))
	var saved bytes.Buffer
	check(baseline.WriteBaseline(&saved))
	requireContent(t, "baseline.json", stored("baseline.json"), json.RawMessage(saved.Bytes()))

	slower := must(bench.OpenBaseline(path))
	for _, round := range slower.Levels[0].Rounds {
		*round.ReplyP50 *= 100
	}
	if bench.Compare(baseline, baseline, 10).Regression || !bench.Compare(baseline, slower, 10).Regression {
		t.Error("want no regression against itself, and one where replies take 100 times as long")
	}
	check(bench.CheckReplaceable(path))
}
