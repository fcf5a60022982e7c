package dialect

import "waitscope/internal/measure/known"

// batch adds up the counts of an unstreamed reply that is a list, with a member for each prompt or document.
type batch struct{ input, output known.Value[int64] }

// add takes the member that has just ended. A sum is known only if every member stated its part.
func (b *batch) add(r *reading, first bool) {
	sum := func(total *known.Value[int64], stated bool, part known.Value[int64]) {
		*total = known.Value[int64]{V: min(total.V+part.V, maxBatchTokens), OK: stated && (first || total.OK)}
	}
	sum(&b.input, r.event.statesInput, r.Input)
	sum(&b.output, r.event.statesOutput || r.event.predicts, r.Output.Or(r.predicted))
}

// maxBatchTokens keeps the sums from overflowing.
const maxBatchTokens = 1e15
