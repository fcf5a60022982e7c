package jsonscan

import (
	"bytes"
	"encoding/json"
	"strconv"
)

type kind uint8

const (
	kindLiteral kind = iota // a number, true, false or null
	kindString
	kindObject
)

// Value is a string, a literal or the start of an object. It is valid only during its handler.
type Value struct {
	kind kind
	head []byte // the first maxHead bytes, still escaped
	size int
}

// Size is a string's length on the wire, however little of it was kept.
func (v Value) Size() int { return v.size }

// Start returns the kept part of a string, still escaped.
func (v Value) Start() []byte { return v.head }

// IsObject reports whether an object starts here.
func (v Value) IsObject() bool { return v.kind == kindObject }

// IsString reports whether the value is a string, even an empty one.
func (v Value) IsString() bool { return v.kind == kindString }

// HasText reports whether the value is a string that is not empty.
func (v Value) HasText() bool { return v.kind == kindString && v.size > 0 }

// Is reports whether the value is this string or literal.
func (v Value) Is(text string) bool { return v.kind != kindObject && string(v.head) == text }

// Contains reports whether the kept part of a string holds this text.
func (v Value) Contains(text string) bool { return bytes.Contains(v.head, []byte(text)) }

// Text returns the kept part of a string, or "" for any other value.
func (v Value) Text() string {
	if v.kind != kindString {
		return ""
	}
	text := string(v.head)
	if bytes.IndexByte(v.head, '\\') >= 0 {
		var unescaped string
		if json.Unmarshal([]byte(`"`+text+`"`), &unescaped) == nil {
			return unescaped
		}
	}
	return text
}

// maxAmount keeps sums and unit conversions of what a server states from overflowing.
const maxAmount = 1e15

// Amount returns the value if it is a number that can be a count or a duration.
func (v Value) Amount() (float64, bool) {
	if v.kind != kindLiteral || len(v.head) == 0 || v.head[0] < '0' || v.head[0] > '9' {
		return 0, false
	}
	amount, err := strconv.ParseFloat(string(v.head), 64)
	return amount, err == nil && amount <= maxAmount
}
