// Package socket makes the small reads and writes of a token stream cheaper.
package socket
