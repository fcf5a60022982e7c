// Package faults holds only tests. They run the whole proxy with keys, history, scraping and export
// on, break one thing around it, and then check that
//
//   - every request has exactly one Record, with the right outcome;
//   - the counts of requests in flight are back at zero, and a new request succeeds;
//   - goroutines, descriptors and heap are back where they were;
//   - the marker planted in every prompt, reply and key is in no log, metric, span or stored file.
//
// They need Linux. The long form repeats each fault more often, and goes to 5,000 streams, a million
// requests and 100,000 invented names. It needs a limit of 16,000 open files:
//
//	go test ./internal/testing/faults -long -timeout 1h -v
package faults
