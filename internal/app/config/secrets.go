package config

import (
	"cmp"
	"os"
	"strings"

	"waitscope/internal/admit/access"
	"waitscope/internal/admit/keys"
)

const upstreamKeyVariable = "WAITSCOPE_UPSTREAM_KEY"

// UpstreamKey returns the server's key from the environment.
func UpstreamKey() string {
	return cmp.Or(Secret(upstreamKeyVariable), Secret("LOCAL_MODEL_API_KEY"))
}

// Secret returns a key from the environment, without the line end that secret files often add.
func Secret(variable string) string { return strings.TrimSpace(os.Getenv(variable)) }

// EnvironmentKeys returns the proxy's keys that variables give.
func EnvironmentKeys() []keys.Entry {
	var entries []keys.Entry
	add := func(variable, name string, role access.Role) {
		if secret := Secret(variable); secret != "" {
			entries = append(entries, keys.Entry{Name: name, Hash: keys.Hash(secret), Role: string(role)})
		}
	}
	// Of two entries for one key the first counts, so a key that clients hold is never an admin's.
	add("WAITSCOPE_API_KEY", "default", access.Client)
	add("WAITSCOPE_ADMIN_KEY", "admin", access.Admin)
	return entries
}
