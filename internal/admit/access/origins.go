package access

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Origins are the web origins whose pages may call the proxy.
type Origins []string

// ParseOrigins reads origins as people type them, in any letter case and with a trailing slash.
func ParseOrigins(texts []string) (Origins, error) {
	var origins Origins
	for _, text := range texts {
		origin := strings.TrimRight(strings.ToLower(strings.TrimSpace(text)), "/")
		if origin != "*" {
			parsed, err := url.Parse(origin)
			if err != nil || parsed.Host == "" || origin != parsed.Scheme+"://"+parsed.Host || strings.Contains(origin, "*") {
				return nil, fmt.Errorf("%q is not an origin like https://chat.example.com, or *", text)
			}
			if port := parsed.Port(); parsed.Scheme == "http" && port == "80" || parsed.Scheme == "https" && port == "443" {
				origin = strings.TrimSuffix(origin, ":"+port) // browsers leave it out
			}
		}
		origins = append(origins, origin)
	}
	return origins, nil
}

// Allows reports whether an Origin header is on the list.
func (o Origins) Allows(origin string) bool {
	return origin != "" && (slices.Contains(o, "*") || o.Names(origin))
}

// Names reports whether an Origin header is on the list by name rather than by *.
func (o Origins) Names(origin string) bool { return slices.Contains(o, strings.ToLower(origin)) }

// SameOrigin reports whether a page of this origin came from the address that r is sent to.
func SameOrigin(origin string, r *http.Request) bool {
	_, host, _ := strings.Cut(origin, "://")
	return strings.EqualFold(host, r.Host) || r.Header.Get("Sec-Fetch-Site") == "same-origin"
}

// Rebindable reports whether someone else's DNS could point this Host at us.
func Rebindable(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	_, err := netip.ParseAddr(name)
	return err != nil && !strings.EqualFold(name, "localhost")
}
