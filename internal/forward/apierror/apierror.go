// Package apierror writes our own errors in the shape that OpenAI clients expect.
package apierror

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"
)

// Error is a refusal or a failure, as the client is told it.
type Error struct {
	Status     int
	Code       string        // names the cause, such as invalid_api_key
	Message    string        // says what to do
	RetryAfter time.Duration // sent as Retry-After if positive
}

func (e *Error) Error() string { return e.Message }

// Write sends the error as the whole reply.
func (e *Error) Write(w http.ResponseWriter) {
	type detail struct {
		Message string  `json:"message"`
		Type    string  `json:"type"`
		Param   *string `json:"param"`
		Code    string  `json:"code"`
	}
	body, _ := json.Marshal(map[string]detail{"error": {Message: e.Message, Type: e.kind(), Code: e.Code}}) // strings always marshal
	body = append(body, '\n')
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("X-Content-Type-Options", "nosniff")
	if e.RetryAfter > 0 {
		// Rounded up, so that a client which waits that long is not refused again.
		header.Set("Retry-After", strconv.FormatInt(int64((e.RetryAfter+time.Second-1)/time.Second), 10))
	}
	w.WriteHeader(e.Status)
	_, _ = w.Write(body) // a client that has left needs no answer
}

func (e *Error) kind() string {
	switch {
	case e.Status == http.StatusUnauthorized:
		return "authentication_error"
	case e.Status == http.StatusForbidden:
		return "permission_error"
	case e.Status == http.StatusTooManyRequests:
		return "rate_limit_error"
	case e.Status >= http.StatusInternalServerError:
		return "server_error"
	}
	return "invalid_request_error"
}
