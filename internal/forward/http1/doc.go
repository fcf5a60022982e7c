// Package http1 serves HTTP/1 at less cost than net/http's server, and within a bound on the memory
// of unfinished headers. Requests are still parsed by net/http. Differential tests and fuzzing hold
// the rest to what net/http does.
package http1
