package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"waitscope/internal/app/config"
)

type healthcheckCommand struct{}

func (*healthcheckCommand) Help() string {
	return "Asks /healthz on the admin address, which it finds by the variables and the file of serve."
}

func (*healthcheckCommand) Run(ctx context.Context, app *app) error {
	settings := config.Default()
	if err := app.completeConfig(&settings); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(settings.AdminListen) // it has been checked
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	scheme := "http://"
	if settings.TLSCert != "" {
		scheme = "https://"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+net.JoinHostPort(host, port)+"/healthz", nil)
	if err != nil {
		return err
	}
	// The certificate is for the proxy's public name, and nothing secret is sent or read here.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	reply, err := (&http.Client{Transport: transport, Timeout: 5 * time.Second}).Do(request)
	if err != nil {
		return fmt.Errorf("%w; is the proxy running, with the same WAITSCOPE_ADMIN_LISTEN?", err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered with status %d", request.URL, reply.StatusCode)
	}
	return nil
}
