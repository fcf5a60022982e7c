// Package browser tests the dashboard in Chromium.
// The tests that mostly wait for the page's timers run in parallel.
package browser
