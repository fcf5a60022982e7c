// Package plain keeps other people's text from acting on a terminal.
package plain

import (
	"strings"
	"unicode"
)

// Text replaces control and invisible formatting characters, which could move the cursor, break a
// table or reorder a line.
func Text(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
