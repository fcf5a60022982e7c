package access

import (
	"path"
	"slices"
	"strings"
	"unicode"
)

// CleanPath resolves dot segments and repeated slashes in a decoded path. The result is both what
// is judged and what is forwarded.
func CleanPath(decoded string) string {
	if !strings.HasPrefix(decoded, "/") {
		decoded = "/" + decoded
	}
	cleaned := path.Clean(decoded)
	if cleaned != "/" && strings.HasSuffix(decoded, "/") {
		cleaned += "/"
	}
	return cleaned
}

func segments(path string) []string { return strings.Split(strings.Trim(path, "/"), "/") }

func matches(pattern, parts []string) bool {
	for i, want := range pattern {
		switch {
		case i == len(parts):
			return false
		case want == "*":
			return !slices.ContainsFunc(parts[i:], ambiguous)
		case strings.HasPrefix(want, "{"):
			if _, ending, _ := strings.Cut(want, "}"); ambiguous(parts[i]) || !strings.HasSuffix(parts[i], ending) {
				return false
			}
		case want != parts[i]:
			return false
		}
	}
	return len(pattern) == len(parts)
}

// ambiguous reports whether a server, or another proxy on the way, might read a segment as more or
// less than one segment. No wildcard matches such a one.
func ambiguous(segment string) bool {
	return strings.Trim(segment, ". ") == "" || strings.ContainsAny(segment, `\;%?#`) ||
		strings.ContainsFunc(segment, unicode.IsControl)
}
