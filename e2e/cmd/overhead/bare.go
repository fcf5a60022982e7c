package main

import (
	"net/http"
	"net/http/httputil"
	"net/url"
)

// bareMode is the first argument with which this command runs itself as the baseline.
const bareMode = "serve-bare"

// serveBare is the standard library's reverse proxy with nothing added.
func serveBare(listen, upstream string) error {
	target := &url.URL{Scheme: "http", Host: upstream}
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: &http.Transport{MaxIdleConnsPerHost: keptConnections, DisableCompression: true},
	}
	return http.ListenAndServe(listen, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Without this, a quick reply closes the request body under the transport and cuts the stream.
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, r)
	}))
}
