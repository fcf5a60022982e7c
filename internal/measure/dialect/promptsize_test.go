package dialect

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func readInPieces(body string, size int) *Request {
	request := endpointAt("/v1/responses").NewRequest(nil)
	for piece := range slices.Chunk([]byte(body), size) {
		request.Feed(piece)
	}
	return request
}

func FuzzARequestReadsTheSameHoweverItIsCut(f *testing.F) {
	f.Add(`{"input":[{"role":"user","content":[{"text":"caf\u00e9 \"\\ \ud83d\ude00"},{"u":"data:image/png;base64,AA"}]}]}`)
	f.Add(`{"messages":[{"source":{"data":"` + strings.Repeat(`a \u4e2d`, 9000) + `","type":"text"}}],"background":true}`)
	f.Add(`{"tools":[{"a":[1,22]}],"input":` + strings.Repeat("[", 99) + `"x"` + strings.Repeat("]", 120) + `,"Keep_Alive":0}`)
	f.Fuzz(func(t *testing.T, body string) {
		whole := readInPieces(body, len(body)+1)
		for _, size := range []int{1, 7} {
			cut := readInPieces(body, size)
			if cut.EstimatedTokens() != whole.EstimatedTokens() || !reflect.DeepEqual(cut.Demands, whole.Demands) {
				t.Errorf("in pieces of %d: %d tokens and %+v; whole: %d and %+v",
					size, cut.EstimatedTokens(), cut.Demands, whole.EstimatedTokens(), whole.Demands)
			}
		}
	})
}

func TestAnEscapedCharacterWeighsWhatItDoesRaw(t *testing.T) {
	raw := readInPieces(`{"input":"`+strings.Repeat("é中Я😀", 100)+`"}`, 5).EstimatedTokens()
	escaped := readInPieces(`{"input":"`+strings.Repeat(`\u00e9\u4E2D\u042f\ud83d\ude00`, 100)+`"}`, 5).EstimatedTokens()
	if raw != escaped || raw < 400 {
		t.Errorf("%d tokens raw, and %d escaped", raw, escaped)
	}
}

func TestSamplesOfALongTextGiveItsWeight(t *testing.T) {
	const long = 20_000
	units := []string{`some words\n`, "очередь, ", `\u4e2d\u6587\u3002`, "3.14159, "}
	var whole, sampled scale
	for _, unit := range units {
		whole.add([]byte(unit))
		sampled.add([]byte(strings.Repeat(unit, long)))
	}
	if ratio := float64(sampled.weight()) / float64(whole.weight()*long); ratio < 0.95 || ratio > 1.05 {
		t.Errorf("the samples give %.2f times the weight", ratio)
	}
}

func BenchmarkRequest(b *testing.B) {
	for name, repeats := range map[string]int{"short": 5, "100KB": 5000, "1MB": 50_000} {
		body := []byte(`{"model":"m","stream":true,"messages":[{"role":"user","content":"` +
			strings.Repeat("the queue is long,  ", repeats) + `"}]}`)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				Endpoints[0].NewRequest(nil).Feed(body)
			}
		})
	}
}
