package config

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// ServerURL reads a server's address as people type it: the scheme is optional, and a trailing
// slash or /v1 makes no difference. Its errors never repeat the text, which could hold a password.
func ServerURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	address, err := url.Parse(text)
	switch {
	case err != nil || address.Hostname() == "":
		return nil, errors.New("not an address; write it like http://127.0.0.1:8080")
	case address.Scheme != "http" && address.Scheme != "https":
		return nil, fmt.Errorf("the scheme %q is not http or https", address.Scheme)
	case address.User != nil || address.RawQuery != "" || address.Fragment != "":
		return nil, errors.New("an address takes no password, query or fragment; give the server's key in an environment variable")
	}
	address.Path = strings.TrimRight(address.Path, "/")
	if tail := len(address.Path) - len("/v1"); tail >= 0 && strings.EqualFold(address.Path[tail:], "/v1") {
		address.Path = address.Path[:tail]
	}
	address.RawPath = ""
	return address, nil
}
