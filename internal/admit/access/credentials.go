package access

import (
	"net/http"
	"strings"
)

// Credential is a key as a request presents it.
type Credential struct {
	Secret string
	// Ambient is set for a Basic password, which a browser adds by itself to requests that other
	// sites cause.
	Ambient bool
}

// Credentials returns the keys that a request presents; some clients send a placeholder beside the
// real one.
func Credentials(r *http.Request) []Credential {
	var found []Credential
	add := func(secret string, ambient bool) {
		if secret = strings.TrimSpace(secret); secret != "" {
			found = append(found, Credential{secret, ambient})
		}
	}
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		add(secret, false)
	}
	add(r.Header.Get("X-Api-Key"), false)
	add(r.Header.Get("Api-Key"), false) // as Azure's clients send it
	if _, password, ok := r.BasicAuth(); ok {
		add(password, true)
	}
	return found
}

// CredentialHeaders are the headers that may hold a client's key. None is forwarded or recorded.
var CredentialHeaders = []string{"Authorization", "Proxy-Authorization", "X-Api-Key", "Api-Key"}
