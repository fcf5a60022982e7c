package main

import (
	"crypto/tls"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
)

// bareMode is the first argument with which this command runs itself as the baseline.
const bareMode = "serve-bare"

// serveBare is the standard library's reverse proxy with nothing added. Without TLS, certificate is empty.
func serveBare(listen, certificate string, servers []string) error {
	var turn atomic.Uint64
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: servers[turn.Add(1)%uint64(len(servers))]})
		},
		Transport: &http.Transport{MaxIdleConnsPerHost: keptConnections, DisableCompression: true},
	}
	server := &http.Server{Addr: listen, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Without this, a quick reply closes the request body under the transport and cuts the stream.
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, r)
	})}
	if certificate == "" {
		return server.ListenAndServe()
	}
	server.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){} // no HTTP/2
	return server.ListenAndServeTLS(certificate, certificate)
}
