package access

import "strings"

// Meant returns the client's route that an unlisted path was likely meant to be, or "": the same path
// without a doubled base URL, with the /v1 that it lacks, or in lower case.
func (t *Table) Meant(method, path string) string {
	isOpen := func(path string) bool { return path != "/" && Client.Reaches(t.Find(method, path).Role) }
	parts := segments(path)
	for i := 1; i < min(len(parts), maxBaseSegments+1); i++ {
		// Only what base URLs end in: /adapters/x/models is a route of its own.
		if !endsBaseURL[parts[i-1]] {
			continue
		}
		if rest := "/" + strings.Join(parts[i:], "/"); isOpen(rest) {
			return rest
		}
	}
	for _, meant := range []string{"/v1" + path, strings.ToLower(path)} {
		if isOpen(meant) {
			return meant
		}
	}
	return ""
}

const maxBaseSegments = 6

var endsBaseURL = map[string]bool{
	"v1": true, "api": true, "openai": true, "anthropic": true, "ollama": true,
	"chat": true, "completions": true, "messages": true, "responses": true, "embeddings": true, "generate": true,
}

// CanOpen reports whether a row with this method and path would be accepted, and would match.
func (t *Table) CanOpen(method, path string) bool {
	row, err := NewRow(method, path, string(Client))
	return err == nil && row.Method == method && matches(row.segments, segments(path))
}
