# waitscope serve --config fleet.yaml
#
# Several servers behind one address; see docs/fleet.md. Keys never stand here.

upstreams:
  # Its key is in WAITSCOPE_UPSTREAM_KEY_GPU1, or else in WAITSCOPE_UPSTREAM_KEY.
  - name: gpu1
    url: http://10.0.0.11:8080
  - name: gpu2
    url: http://10.0.0.12:8000
    kind: vllm
    key_env: VLLM_API_KEY
    limit: 32
  - name: embed
    url: http://127.0.0.1:11434
    kind: ollama
    slots: 1
