package demo

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"waitscope/internal/app/config"
)

// interactive has a short window, so that one round of the story holds a breach and its end.
var interactive = config.Objective{
	Name: "interactive", Keys: []string{chatKey, editorKey}, Share: "95%", StartWithin: 1500 * time.Millisecond,
	Window: 10 * time.Second, MinMisses: 2, RecoverAfter: time.Second,
}

// startChat stands in for a chat's webhook, and prints what it is sent.
func startChat(out io.Writer) (hook config.Webhook, stop func(), err error) {
	listener, err := net.Listen("tcp", anyPort)
	if err != nil {
		return hook, nil, err
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct{ Text string }
		if json.NewDecoder(r.Body).Decode(&message) == nil {
			fmt.Fprintf(out, "-- An alert, as a chat would get it:\n   | %s\n", strings.NewReplacer("```\n", "", "\n", "\n   | ").Replace(message.Text))
		}
	})}
	go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	return config.Webhook{Name: "chat", Format: "slack", URL: "http://" + listener.Addr().String()}, func() { server.Close() }, nil
}
