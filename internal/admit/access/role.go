// Package access decides who may reach what. The proxy replaces a client's key with the server's,
// so the server can no longer tell.
package access

import (
	"fmt"
	"strings"
)

// Role is what a key may do.
type Role string

// The roles. Public is no key at all.
const (
	Public  Role = "public"
	Client  Role = "client"
	Monitor Role = "monitor" // reads the admin address, and nothing of the server
	Admin   Role = "admin"
)

// ParseKeyRole reads a key's role in any letter case. The empty text is Client.
func ParseKeyRole(text string) (Role, error) {
	switch role := Role(strings.ToLower(strings.TrimSpace(text))); role {
	case "":
		return Client, nil
	case Client, Monitor, Admin:
		return role, nil
	}
	return "", fmt.Errorf("the role %q is not client, monitor or admin", text)
}

// Reaches reports whether r may use a route that needs the other role.
func (r Role) Reaches(needed Role) bool { return needed == Public || r == Admin || r == needed }
