package human

import (
	"strings"
	"unicode"
)

// Plain replaces control and invisible formatting characters, which could move the cursor, break a
// table or reorder a line.
func Plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
