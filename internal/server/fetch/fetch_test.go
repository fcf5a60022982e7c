package fetch

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

func TestAnErrorQuotesNothingOfAMalformedReply(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		socket, _, _ := http.NewResponseController(w).Hijack()
		defer socket.Close()
		_, _ = io.WriteString(socket, "private\r\n\r\n")
	}))
	defer server.Close()
	base, _ := url.Parse(server.URL)
	if _, err := New(base, "", nil).JSON(t.Context(), "/props"); err == nil || strings.Contains(err.Error(), "private") || !strings.Contains(err.Error(), "check the port") {
		t.Errorf("got %v", err)
	}
}
