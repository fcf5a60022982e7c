package inspect

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/tidwall/gjson"

	"waitscope/internal/app/config"
	"waitscope/internal/server/fetch"
	"waitscope/internal/server/status"
)

const maxAdminReply = 16 << 20

// Admin acts on a running proxy through its admin address.
type Admin struct{ client *fetch.Client }

// NewAdmin takes the admin key from the environment, if it is there.
func NewAdmin(address *url.URL, trusted *tls.Config) *Admin {
	return &Admin{fetch.New(address, config.Secret(adminKeyVariable), trusted)}
}

// Close drops the connections.
func (a *Admin) Close() { a.client.Close() }

// Drain takes a server out of use, or puts it back, and returns its state.
func (a *Admin) Drain(ctx context.Context, name string, on bool) (server status.Upstream, err error) {
	action := "/resume"
	if on {
		action = "/drain"
	}
	err = a.call(ctx, http.MethodPost, "/api/upstreams/"+url.PathEscape(name)+action, &server)
	return server, err
}

// Reload has the proxy read its settings again, and returns the names of those that changed.
func (a *Admin) Reload(ctx context.Context) ([]string, error) {
	var reply struct{ Changed []string }
	err := a.call(ctx, http.MethodPost, "/api/reload", &reply)
	return reply.Changed, err
}

// Servers returns the state of each.
func (a *Admin) Servers(ctx context.Context) ([]status.Upstream, error) {
	var reply struct{ Upstreams []status.Upstream }
	err := a.call(ctx, http.MethodGet, "/api/upstreams", &reply)
	return reply.Upstreams, err
}

func (a *Admin) call(ctx context.Context, method, route string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, fetch.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, a.client.Base.String()+route, nil)
	if err != nil {
		return err
	}
	if a.client.Key != "" {
		request.Header.Set("Authorization", "Bearer "+a.client.Key)
	}
	response, err := a.client.Transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%s: %w; is the proxy running? --base names its admin address", a.client.Base, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAdminReply))
	if err != nil {
		return err
	}
	// The admin address alone sends this header, so another server's errors are not taken for its own.
	isAdmin := response.Header.Get("Cross-Origin-Resource-Policy") == "same-origin"
	switch {
	case !isAdmin:
		return fmt.Errorf("%s is not a proxy's admin address; give --base that of --admin-listen", a.client.Base)
	case response.StatusCode == http.StatusUnauthorized && a.client.Key == "":
		return errors.New("this needs an admin key in " + adminKeyVariable + "; make one with: waitscope keys new NAME --role admin")
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("status %d: %s", response.StatusCode, gjson.GetBytes(body, "error.message"))
	}
	return json.Unmarshal(body, into)
}
