// Package modelname tells when two names are one model.
package modelname

import "strings"

// Key is the same for every spelling that Ollama takes for a model.
func Key(model string) string {
	key := strings.TrimSuffix(strings.ToLower(model), ":latest")
	return strings.TrimPrefix(strings.TrimPrefix(key, "registry.ollama.ai/"), "library/")
}
