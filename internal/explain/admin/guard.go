package admin

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"waitscope/internal/forward/apierror"
)

const (
	roleMonitor = "monitor"
	roleAdmin   = "admin"
)

// contentPolicy lets the page load its own files and nothing else. Trusted Types make the browser
// refuse any attempt to turn a string into markup, so that a client's text stays text.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// isolate keeps other web sites from reading, embedding or acting on anything at this address.
func isolate(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Frame-Options", "DENY")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		if origins.Check(r) != nil || sentByOtherSite(r) {
			refuse(w, http.StatusForbidden, "cross_origin", "Other web sites cannot call waitscope's admin address. Open the dashboard itself.")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// sentByOtherSite reports whether another site's page made the request. That page could not read
// the reply, but could time it or keep the history busy. Following a link is fine.
func sentByOtherSite(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return (site == "cross-site" || site == "same-site") && r.Header.Get("Sec-Fetch-Dest") != "document"
}

// hostName is a Host header or a configured name without its port, brackets, case and final dot.
func hostName(host string) string {
	host = strings.TrimSpace(host)
	if address, err := url.Parse(host); err == nil && address.Host != "" {
		host = address.Host
	}
	if _, err := netip.ParseAddr(host); err != nil {
		host = (&url.URL{Host: host}).Hostname()
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

// trustedHost reports whether the name is one that another site cannot point at this machine.
func (s *server) trustedHost(host string) bool {
	name := hostName(host)
	if address, err := netip.ParseAddr(name); err == nil && address.IsLoopback() {
		return true
	}
	listed := func(other string) bool { return hostName(other) == name }
	return name == "localhost" || name != "" && slices.ContainsFunc(s.Hosts, listed)
}

// readRefusal returns why the request may not read, or nil if it may.
func (s *server) readRefusal(r *http.Request) *apierror.Error {
	if s.Loopback && s.trustedHost(r.Host) {
		return nil
	}
	caller := s.Identify(r)
	switch {
	case caller.Role == roleMonitor || caller.Role == roleAdmin:
		return nil
	case !caller.Presented && s.Loopback:
		return &apierror.Error{Status: http.StatusForbidden, Code: "host_not_allowed",
			Message: "Under this host name the admin address needs a monitor or admin key. To do without one, open it as localhost or list the name in admin_hosts."}
	}
	return keyRefusal(caller, "a monitor or admin key", roleMonitor)
}

// actRefusal returns why the request may not change anything, or nil if it may.
func (s *server) actRefusal(r *http.Request) *apierror.Error {
	caller := s.Identify(r)
	if caller.Role == roleAdmin {
		return nil
	}
	return keyRefusal(caller, "an admin key", roleAdmin)
}

func keyRefusal(caller Caller, needs, lowestRole string) *apierror.Error {
	fix := "This needs " + needs + ". Make one with: waitscope keys new NAME --role " + lowestRole
	switch {
	case caller.Role != "":
		return &apierror.Error{Status: http.StatusForbidden, Code: "insufficient_role", Message: "That key's role is " + caller.Role + ". " + fix}
	case caller.Presented:
		return &apierror.Error{Status: http.StatusUnauthorized, Code: "invalid_api_key", Message: "That key is wrong, expired or revoked. " + fix}
	}
	return &apierror.Error{Status: http.StatusUnauthorized, Code: "missing_api_key", Message: fix}
}

// guarded serves next only to requests for which refusal is nil.
func guarded(refusal func(*http.Request) *apierror.Error, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := refusal(r); err != nil {
			challenge(w, err)
			err.Write(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// challenge names Bearer alone, since Basic would make a browser open its own dialog and keep the key.
func challenge(w http.ResponseWriter, err *apierror.Error) {
	if err.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="waitscope"`)
	}
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	(&apierror.Error{Status: status, Code: code, Message: message}).Write(w)
}
