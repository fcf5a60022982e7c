package history

import (
	"slices"
	"strings"
)

// Scope chooses proxies and servers by name, in any letter case. An empty list chooses all.
type Scope struct {
	Instances, Upstreams []string
}

// Has reports whether a request or a scrape is chosen. One that names no server is of none.
func (s *Scope) Has(instance, upstream string) bool {
	return anyOf(s.Instances, instance, strings.EqualFold) && anyOf(s.Upstreams, upstream, strings.EqualFold)
}

// anyOf is true also where nothing is wanted.
func anyOf(wanted []string, name string, same func(want, name string) bool) bool {
	return len(wanted) == 0 || slices.ContainsFunc(wanted, func(want string) bool { return same(want, name) })
}
