// Package http1 reads and writes the plain cases of HTTP/1.1 at less cost than net/http, which gets
// all the others. Differential tests and fuzzing hold each part to what net/http does.
package http1
