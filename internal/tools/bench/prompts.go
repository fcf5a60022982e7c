package bench

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"unicode/utf8"
)

// Prompt is the messages of one chat request.
type Prompt []message

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// ParsePrompts reads one prompt a line: plain text, or a JSON object with "prompt" or "messages".
// Its errors never repeat a prompt.
func ParsePrompts(text []byte) ([]Prompt, error) {
	var prompts []Prompt
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		if len(prompts) == maxRequests {
			return nil, fmt.Errorf("it has more than %d prompts", maxRequests)
		}
		prompt, err := parsePrompt(line)
		if err != nil {
			return nil, fmt.Errorf("line %d %w", number, err)
		}
		prompts = append(prompts, prompt)
	}
	if len(prompts) == 0 {
		return nil, errors.New("it has no prompt; write one a line")
	}
	return prompts, nil
}

func parsePrompt(line []byte) (Prompt, error) {
	switch {
	case !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0:
		return nil, errors.New("is not UTF-8 text")
	case string(line) == "[" || line[0] == '[' && json.Valid(line):
		return nil, errors.New("starts a JSON list; write one prompt a line, with no list around them")
	case line[0] != '{':
		return Prompt{{Role: "user", Content: string(line)}}, nil
	}
	var entry struct {
		Prompt   string
		Messages Prompt
	}
	switch err := json.Unmarshal(line, &entry); {
	case err == nil && len(entry.Messages) > 0:
		return entry.Messages, nil
	case err == nil && entry.Prompt != "":
		return Prompt{{Role: "user", Content: entry.Prompt}}, nil
	}
	return nil, errors.New(`starts with {, so it must be {"prompt":"text"} or {"messages":[{"role":"user","content":"text"}]}`)
}

// digest tells one file of prompts from another without holding them.
func digest(prompts []Prompt) string {
	if len(prompts) == 0 {
		return ""
	}
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(prompts) // strings always encode
	return fmt.Sprintf("%x", hash.Sum(nil)[:4])
}

// Each of these is one token in the usual vocabularies.
var promptWords = strings.Fields(`air art bay bed box boy bus car cat cup day dog egg eye fan fox gas hat ice job key law
	man map net oil pen red sea sky sun tea top toy war way web boat book city door farm fire fish game gold hill home
	king lake land moon park rain road rock sand ship snow star town tree wind wood`)

const instruction = "Write a long story from:"

// promptSource gives the same prompts, in the same order, to every round and every run with one seed.
type promptSource struct {
	workload *Workload
	order    []int // of the file's prompts
}

func newPromptSource(w *Workload) promptSource {
	return promptSource{workload: w, order: rand.New(rand.NewPCG(w.Seed, 0)).Perm(len(w.Prompts))}
}

// prompt returns the request's messages. Unless the cache is wanted they start with a tag that no
// seed decides, since the server may still hold the last run's prompts. The tag is all digits so
// that it is always the same number of tokens.
func (s promptSource) prompt(index int) Prompt {
	var prompt Prompt
	switch {
	case len(s.order) > 0:
		prompt = slices.Clone(s.workload.Prompts[s.order[index%len(s.order)]])
	case s.workload.PrefixCache:
		prompt = s.generate(0)
	default:
		prompt = s.generate(index)
	}
	if !s.workload.PrefixCache {
		prompt[0].Content = fmt.Sprintf("%09d %s", rand.IntN(1e9), prompt[0].Content)
	}
	return prompt
}

func (s promptSource) generate(index int) Prompt {
	random := rand.New(rand.NewPCG(s.workload.Seed, uint64(index)+1))
	words := strings.Fields(instruction)
	for len(words) < s.workload.PromptWords {
		words = append(words, promptWords[random.IntN(len(promptWords))])
	}
	return Prompt{{Role: "user", Content: strings.Join(words[:s.workload.PromptWords], " ")}}
}
