// Package e2e tests the waitscope program with real servers, clients and a collector.
// install.sh installs them, and docs/testing.md says how to run the tests.
package e2e
