// Package scrape_test points the scraper and the inspecting commands at real model servers.
package scrape_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"waitscope/e2e/internal/rig"
)

// inspect runs a command against a bare server, with its key.
func inspect(t *testing.T, server *rig.Server, args ...string) rig.Result {
	t.Helper()
	address := "--base"
	if args[0] == "doctor" {
		address = "--upstream"
	}
	return rig.Run(t, rig.Command{
		Path: rig.Binary(t), Args: append(args, address, server.URL),
		Env: []string{"LOCAL_MODEL_API_KEY=" + server.Key, "GORACE=atexit_sleep_ms=0"},
	})
}

// check wants an exit status, and each pattern somewhere in stdout followed by stderr.
func check(t *testing.T, result rig.Result, exitCode int, patterns ...string) {
	t.Helper()
	output := result.Stdout + result.Stderr
	if result.ExitCode != exitCode || strings.Contains(output, rig.ServerKey) {
		t.Errorf("exit status %d, want %d and no key:\n%s", result.ExitCode, exitCode, output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(output) {
			t.Errorf("nothing matches %s in:\n%s", pattern, output)
		}
	}
}

// mismatch returns the first of the words key=JSON that a summary does not bear out.
func mismatch(summary, want string) string {
	for pair := range strings.FieldsSeq(want) {
		key, value, _ := strings.Cut(pair, "=")
		if gjson.Get(summary, key).Raw != value {
			return pair
		}
	}
	return ""
}

func checkSummary(t *testing.T, result rig.Result, want string) {
	t.Helper()
	check(t, result, 0)
	if pair := mismatch(result.Stdout, want); pair != "" {
		t.Errorf("want %s in:\n%s", pair, result.Stdout)
	}
}

func awaitSummary(t *testing.T, p *rig.Proxy, want string) {
	t.Helper()
	var summary string
	done := false
	defer func() {
		if !done {
			t.Logf("the last summary: %s", summary)
		}
	}()
	rig.Eventually(t, want, func() bool {
		summary = rig.Get(t, p.AdminURL+"/api/status", "").Body
		return mismatch(summary, want) == ""
	})
	done = true
}

// generate makes exactly that many tokens.
func generate(t *testing.T, url, key, model string, tokens int) rig.Reply {
	t.Helper()
	reply := rig.Post(t, url+"/v1/chat/completions", key,
		fmt.Sprintf(`{"model":%q,"max_tokens":%d,"messages":[{"role":"user","content":"hello"}]}`, model, tokens))
	if reply.Status != 200 {
		t.Fatalf("generating: %d %s", reply.Status, reply.Body)
	}
	return reply
}

func startProxy(t *testing.T, options rig.ProxyOptions) *rig.Proxy {
	t.Helper()
	options.Args = append(options.Args, "--scrape-interval", "100ms")
	return rig.StartProxy(t, options)
}
