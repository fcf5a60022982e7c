package keys

import (
	"slices"
	"strings"
)

// HasNamed reports whether there is a key with this name, in any case.
func (r *Ring) HasNamed(name string) bool {
	return slices.ContainsFunc(*r.secrets.Load(), func(s secret) bool { return strings.EqualFold(s.key.Name(), name) })
}
