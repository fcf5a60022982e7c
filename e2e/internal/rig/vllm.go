package rig

import (
	"net"
	"path/filepath"
	"strconv"
)

// StartVLLM runs vLLM's own API server, scheduler and KV block manager over an executor that sleeps
// for each step. Scheduling is in step with the executor, unless Args has --async-scheduling.
func StartVLLM(t T, o BatchOptions) *BatchServer {
	t.Helper()
	o = o.withDefaults()
	address, truthFile := FreeAddress(t), filepath.Join(t.TempDir(), "truth.jsonl")
	_, port, err := net.SplitHostPort(address)
	Must(t, err)
	args := append([]string{
		filepath.Join(Root(t), "e2e/servers/vllm/serve.py"), "--port", port, "--truth", truthFile,
		"--max-num-seqs", strconv.Itoa(o.Batch), "--kv-tokens", strconv.Itoa(o.KVTokens),
		"--max-num-batched-tokens", strconv.Itoa(o.ChunkTokens), "--max-model-len", strconv.Itoa(o.ContextTokens),
		"--disable-uvicorn-access-log",
	}, o.costArgs()...)
	if o.Stated {
		args = append(args, "--enable-per-request-metrics", "--enable-prompt-tokens-details")
	}
	if o.SpansTo != "" {
		args = append(args, "--otlp-traces-endpoint", "http://"+o.SpansTo)
	}
	if o.Key != "" {
		args = append(args, "--api-key", o.Key)
	}
	url := "http://" + address
	process := Start(t, Command{
		Path:  PartFile(t, "python/vllm/bin/python"),
		Args:  append(args, o.Args...),
		Env:   o.Env,
		Ready: Answers(url + "/health"),
	})
	return &BatchServer{Server: &Server{Process: process, URL: url, Key: o.Key}, TruthFile: truthFile}
}
