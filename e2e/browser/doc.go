// Package browser tests the dashboard in Chromium.
package browser
