package main

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"waitscope/e2e/internal/traces"
)

// A prompt is made of blocks, each with an id that stands for all the text up to its end. A token is
// one byte, which keeps the benchmark's own CPU use low.
const (
	blockTokens = 128
	idBytes     = 16
)

// turn is one request.
type turn struct {
	blocks []uint64
	output int           // tokens
	pause  time.Duration // between the end of the turn before and this one
}

func (t turn) text() []byte {
	text := make([]byte, 0, len(t.blocks)*blockTokens)
	for _, id := range t.blocks {
		name := hex.AppendEncode(make([]byte, 0, idBytes), binary.BigEndian.AppendUint64(make([]byte, 0, 8), id))
		for range blockTokens / idBytes {
			text = append(text, name...)
		}
	}
	return text
}

// parseBlocks returns the ids in a turn's text.
func parseBlocks(text string) (blocks []uint64, err error) {
	for at := 0; at+blockTokens <= len(text); at += blockTokens {
		id, err := strconv.ParseUint(text[at:at+idBytes], 16, 64)
		if err != nil {
			return nil, err
		}
		blocks = append(blocks, id)
	}
	return blocks, nil
}

// session is a client that sends its turns one after the other.
type session struct {
	start        time.Duration
	conversation uint64 // what a stick table is told; a trace's requests may share one
	turns        []turn
}

// workload is the same for every balancer.
type workload struct {
	sessions    []session // by start
	cacheTokens int       // of each replica
}

func (w workload) requests() (count int) {
	for _, s := range w.sessions {
		count += len(s.turns)
	}
	return count
}

func (w workload) length() time.Duration { return w.sessions[len(w.sessions)-1].start }

// agentShape gives the mean sizes of an agent's session, in tokens.
type agentShape struct {
	system, task, step, output float64
	think                      time.Duration
	leastTurns                 int // the most is three times as many
}

var usualAgents = agentShape{system: 4000, task: 2000, step: 700, output: 100, think: 3 * time.Second, leastTurns: 8}

// agents share a system prompt. Each has a task, and adds a reply and a tool's result in each turn.
func agents(random *rand.Rand, shape agentShape, requests int) workload {
	around := func(mean float64) float64 { return mean * math.Exp(0.6*random.NormFloat64()-0.18) }
	system := appendBlocks(nil, random, shape.system)
	w := workload{cacheTokens: 128 << 10}
	for start := time.Duration(0); requests > 0; start += time.Duration(random.ExpFloat64() * float64(time.Second)) {
		s := session{start: start, conversation: random.Uint64()}
		blocks := appendBlocks(slices.Clone(system), random, around(shape.task))
		var pause time.Duration
		for range shape.leastTurns + random.IntN(2*shape.leastTurns+1) {
			s.turns = append(s.turns, turn{blocks: blocks, output: 1 + int(around(shape.output)), pause: pause})
			blocks, pause = appendBlocks(blocks, random, around(shape.step)), time.Duration(around(float64(shape.think)))
		}
		w.sessions = append(w.sessions, s)
		requests -= len(s.turns)
	}
	return w
}

func appendBlocks(blocks []uint64, random *rand.Rand, tokens float64) []uint64 {
	for range max(1, int(math.Round(tokens/blockTokens))) {
		blocks = append(blocks, random.Uint64())
	}
	return blocks
}

// fromTrace makes a session of each line.
func fromTrace(random *rand.Rand, lines []traces.Arrival) workload {
	const perID = 512 / blockTokens
	w := workload{cacheTokens: 1 << 20}
	salt := random.Uint64()
	for _, line := range lines {
		s := session{start: time.Duration((line.Ms - lines[0].Ms) * float64(time.Millisecond)), conversation: random.Uint64()}
		blocks := appendBlocks(nil, random, line.Input)
		for i := range min(len(blocks), len(line.Blocks)*perID) {
			blocks[i] = rand.NewPCG(salt+line.Blocks[i/perID], uint64(i)).Uint64()
		}
		if len(line.Blocks) > 1 { // the first is a system prompt that all share
			s.conversation = line.Blocks[1]
		}
		s.turns = []turn{{blocks: blocks, output: max(1, int(line.Output))}}
		w.sessions = append(w.sessions, s)
	}
	slices.SortStableFunc(w.sessions, func(a, b session) int { return cmp.Compare(a.start, b.start) })
	return w
}

// stretch spaces the sessions so that they would fill a share of the slots if no text were prefilled twice.
func (w workload) stretch(load float64) {
	ideal := newReplica(1, math.MaxInt, false)
	var work time.Duration
	for _, s := range w.sessions {
		for _, t := range s.turns {
			j := ideal.begin(t, 0)
			work += j.prefill + j.decode
		}
	}
	w.spreadOver(time.Duration(float64(work) / (load * replicas * slots)))
}

func (w workload) spreadOver(length time.Duration) {
	factor := float64(length) / float64(max(1, w.length()))
	for i := range w.sessions {
		w.sessions[i].start = time.Duration(float64(w.sessions[i].start) * factor)
	}
}
