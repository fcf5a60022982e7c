package proxy

import "time"

// Load is the proxy's own count of inference requests, kept from events rather than from samples.
type Load struct {
	InFlight      Level
	AwaitingToken int    // streams that are forwarded and have had no token yet
	Gate          *Level // waiting at the gate; nil while there is no gate
	Server        *Level // forwarded beyond the server's slots; nil unless their number is known and fixed
}

// Level is a count that rises and falls.
type Level struct {
	Now      int
	Peak     int           // the highest of the last minute
	Integral time.Duration // the count summed over time, since the proxy started
}
