package whatif

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"waitscope/internal/human"
)

// The limits of a question.
const (
	MaxSetUps  = 64
	maxSlots   = 4096
	maxServers = 64
	maxFactor  = 20
)

// The words that Change.Gate takes besides a number.
const (
	gateOff  = "off"
	gateAuto = "auto"
)

// Change is another set-up. What is zero stays as it was.
type Change struct {
	Slots      int            `json:"slots,omitempty"`
	Servers    int            `json:"servers,omitempty"`
	Gate       string         `json:"max_concurrent,omitempty"`
	Traffic    float64        `json:"traffic,omitempty"`
	Speed      float64        `json:"speed,omitempty"`
	Priorities map[string]int `json:"priority,omitempty"`
	KeyLimits  map[string]int `json:"key_limit,omitempty"` // of requests at once
	Without    []string       `json:"without,omitempty"`
}

// Options are changes as they are typed. Each of the first five may be lists with commas.
type Options struct {
	Slots, Servers, MaxConcurrent, Traffic, Speed []string
	Priority, KeyLimit                            []string // NAME=N
	Without                                       []string
}

// Changes returns every combination of the lists, or none if nothing was given. An error names an
// option as spell writes it.
func (o *Options) Changes(spell func(flag string) string) ([]Change, error) {
	var base Change
	var err error
	if base.Priorities, err = byKey(spell("priority"), o.Priority, -1e6); err != nil {
		return nil, err
	}
	if base.KeyLimits, err = byKey(spell("key-limit"), o.KeyLimit, 1); err != nil {
		return nil, err
	}
	for _, name := range o.Without {
		base.Without = append(base.Without, strings.TrimSpace(name))
	}
	changes := []Change{base}
	for _, list := range o.lists() {
		if len(list.texts) == 0 {
			continue
		}
		var longer []Change
		for _, change := range changes {
			for text := range strings.SplitSeq(strings.Join(list.texts, ","), ",") {
				if !list.set(&change, strings.ToLower(strings.TrimSpace(text))) {
					return nil, inputError("%s must be %s, not %.40q", spell(list.flag), list.expected, text)
				}
				longer = append(longer, change)
			}
		}
		if len(longer) > MaxSetUps {
			return nil, inputError("the lists make more than %d set-ups; shorten them", MaxSetUps)
		}
		changes = longer
	}
	if changes[0].String() == unchanged {
		return nil, nil
	}
	return changes, nil
}

type optionList struct {
	flag, expected string
	texts          []string
	set            func(*Change, string) bool
}

func (o *Options) lists() []optionList {
	upTo := func(most int) string { return fmt.Sprint("a whole number from 1 to ", most) }
	aFactor := fmt.Sprintf("a factor from %g to %d, such as 1.5", 1.0/maxFactor, maxFactor)
	return []optionList{
		{"servers", upTo(maxServers), o.Servers, func(c *Change, s string) bool { return whole(&c.Servers, s, maxServers) }},
		{"slots", upTo(maxSlots), o.Slots, func(c *Change, s string) bool { return whole(&c.Slots, s, maxSlots) }},
		{"max-concurrent", "auto, off or " + upTo(maxSlots), o.MaxConcurrent, setGate},
		{"traffic", aFactor, o.Traffic, func(c *Change, s string) bool { return factor(&c.Traffic, s) }},
		{"speed", aFactor, o.Speed, func(c *Change, s string) bool { return factor(&c.Speed, s) }},
	}
}

func setGate(c *Change, text string) bool {
	c.Gate = text
	if text == "0" {
		c.Gate = gateOff
	}
	return c.Gate == gateAuto || c.Gate == gateOff || whole(new(int), text, maxSlots)
}

func whole(into *int, text string, most int) bool {
	n, err := strconv.Atoi(text)
	*into = n
	return err == nil && n >= 1 && n <= most
}

func factor(into *float64, text string) bool {
	f, err := strconv.ParseFloat(strings.Trim(text, "x×"), 64)
	*into = f
	return err == nil && f >= 1.0/maxFactor && f <= maxFactor
}

func byKey(flag string, texts []string, least int) (map[string]int, error) {
	numbers := map[string]int{}
	for _, text := range texts {
		at := strings.LastIndexByte(text, '=')
		n, err := strconv.Atoi(strings.TrimSpace(text[at+1:]))
		if at < 0 || err != nil || n < least {
			return nil, inputError("%s must be a key's name and a whole number, such as chat=2, not %.40q", flag, text)
		}
		numbers[strings.TrimSpace(text[:at])] = n
	}
	return numbers, nil
}

const unchanged = "the unchanged set-up"

// String names the change, as the subject of a sentence.
func (c Change) String() string {
	var parts []string
	add := func(applies bool, format string, args ...any) {
		if applies {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(c.Servers > 0, "%s", human.Count(c.Servers, "server"))
	add(c.Slots > 0, "%s", human.Count(c.Slots, "slot"))
	add(c.Gate == gateOff, "no gate")
	add(c.Gate != "" && c.Gate != gateOff, "the gate at %s", c.Gate)
	for _, name := range slices.Sorted(maps.Keys(c.Priorities)) {
		add(true, `priority %d for "%s"`, c.Priorities[name], name)
	}
	for _, name := range slices.Sorted(maps.Keys(c.KeyLimits)) {
		add(true, `a limit of %d for "%s"`, c.KeyLimits[name], name)
	}
	for _, name := range c.Without {
		add(true, `leaving out "%s"`, name)
	}
	add(c.Traffic > 0, "traffic × %g", c.Traffic)
	add(c.Speed > 0, "speed × %g", c.Speed)
	if len(parts) == 0 {
		return unchanged
	}
	return strings.Join(parts, ", ")
}
