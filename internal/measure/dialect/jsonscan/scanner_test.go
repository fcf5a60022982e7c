package jsonscan

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var paths = []string{"a", "a.b", "b.a.c", "c"}

func describe(path string, v Value) string {
	if v.IsObject() {
		return path + " object"
	} else if v.IsString() {
		return fmt.Sprintf("%s %q", path, v.Text())
	}
	return path + " " + string(v.head)
}

// scan returns what the scanner finds in text, given in pieces of the sizes that next chooses.
func scan(text []byte, next func() int) (found []string, unfinished bool) {
	fields := Fields[[]string]{}
	for _, path := range paths {
		fields[path] = func(found *[]string, v Value) { *found = append(*found, describe(path, v)) }
	}
	var scanner Scanner[[]string]
	scanner.Start(Compile(fields), &found)
	for len(text) > 0 {
		size := min(len(text), next())
		for piece := text[:size]; len(piece) > 0; {
			var ended bool
			if piece, ended = scanner.Scan(piece); ended {
				found = append(found, "end")
			}
		}
		text = text[size:]
	}
	return found, scanner.Unfinished()
}

func randomValue(random *rand.Rand, depth int) any {
	switch kind := random.IntN(7); {
	case kind < 2 && depth > 0:
		return randomObject(random, depth-1)
	case kind == 2 && depth > 0:
		return []any{randomValue(random, depth-1), randomValue(random, depth-1)}[:random.IntN(3)]
	case kind < 5:
		var text strings.Builder
		for range random.IntN(6) {
			text.WriteString([]string{`\`, `"`, `}`, `[`, `,`, "\n", "é", `"a":`}[random.IntN(8)])
		}
		return text.String()
	}
	return []any{nil, true, -1.5, 7}[random.IntN(4)]
}

func randomObject(random *rand.Rand, depth int) map[string]any {
	object := map[string]any{}
	for range random.IntN(5) {
		object[[]string{"a", "b", "c", "ab", `a"`}[random.IntN(5)]] = randomValue(random, depth)
	}
	return object
}

// walk finds in a decoded value what the scanner should find in its text.
func walk(path string, value any) (found []string) {
	var own string
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found = append(found, walk(path, item)...)
		}
		return found
	case map[string]any:
		own = "object"
		for _, name := range slices.Sorted(maps.Keys(value)) {
			found = append(found, walk(strings.TrimPrefix(path+"."+name, "."), value[name])...)
		}
	case string:
		own = fmt.Sprintf("%q", value)
	default:
		text, _ := json.Marshal(value)
		own = string(text)
	}
	if slices.Contains(paths, path) {
		return append([]string{path + " " + own}, found...)
	}
	return found
}

func TestFindsWhatADecoderFindsHoweverTheTextIsSplit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		object := randomObject(random, 4)
		text, _ := json.MarshalIndent(object, "", strings.Repeat(" ", random.IntN(2)))
		want := append(walk("", object), "end")
		most := 1 + random.IntN(40)
		got, unfinished := scan(text, func() int { return 1 + random.IntN(most) })
		if !slices.Equal(got, want) || unfinished {
			t.Fatalf("in %s\ngot  %q, unfinished %v\nwant %q", text, got, unfinished, want)
		}
	}
}

func TestHugeInputKeepsOnlyAHead(t *testing.T) {
	deep := strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000)
	text := `{"a":` + deep + `,"c":"` + strings.Repeat("x", 8<<20) + `","a":1}`
	got, _ := scan([]byte(text), func() int { return 4096 })
	if want := []string{`c "` + strings.Repeat("x", maxHead) + `"`, "a 1", "end"}; !slices.Equal(got, want) {
		t.Errorf("got %.300q", got)
	}
}

func FuzzSplittingChangesNothing(f *testing.F) {
	f.Add([]byte(`{"a":{"b":"x\\\"y"},"c":[1,{"d":"]"}]}[{"c":null}]`), uint8(3))
	f.Add([]byte(`}{"a"]"\`), uint8(0))
	f.Fuzz(func(t *testing.T, text []byte, size uint8) {
		whole, wholeOpen := scan(text, func() int { return len(text) })
		split, splitOpen := scan(text, func() int { return 1 + int(size) })
		if !slices.Equal(whole, split) || wholeOpen != splitOpen {
			t.Errorf("whole gives %q, split gives %q", whole, split)
		}
	})
}
