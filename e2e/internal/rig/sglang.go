package rig

import (
	"net"
	"path/filepath"
	"strconv"
)

// StartSGLang runs SGLang's own HTTP server, overlap scheduler, radix cache and KV pool over a worker
// that only takes each step's time. It always has --enable-metrics, which is also what puts timings
// in the replies that can hold them.
func StartSGLang(t T, o BatchOptions) *BatchServer {
	t.Helper()
	o = o.withDefaults()
	address, truthFile := FreeAddress(t), filepath.Join(t.TempDir(), "truth.jsonl")
	_, port, err := net.SplitHostPort(address)
	Must(t, err)
	args := append([]string{
		filepath.Join(Root(t), "e2e/servers/sglang/serve.py"), "--port", port, "--truth", truthFile,
		"--max-running-requests", strconv.Itoa(o.Batch), "--max-total-tokens", strconv.Itoa(o.KVTokens),
		"--chunked-prefill-size", strconv.Itoa(o.ChunkTokens), "--context-length", strconv.Itoa(o.ContextTokens),
		"--enable-metrics", "--log-level-http", "warning",
	}, o.costArgs()...)
	if o.Stated {
		args = append(args, "--enable-cache-report")
	}
	if o.SpansTo != "" {
		args = append(args, "--enable-trace", "--otlp-traces-endpoint", o.SpansTo)
	}
	if o.Key != "" {
		args = append(args, "--api-key", o.Key)
	}
	url := "http://" + address
	process := Start(t, Command{
		Path:  PartFile(t, "python/sglang/bin/python"),
		Args:  append(args, o.Args...),
		Env:   o.Env,
		Ready: Answers(url + "/ready"),
	})
	return &BatchServer{Server: &Server{Process: process, URL: url, Key: o.Key}, TruthFile: truthFile}
}
