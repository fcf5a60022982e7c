package localproc

import (
	"fmt"
	"net"
	"net/url"
	"runtime"
	"strings"
	"testing"
)

func show[T any](value *T) string {
	if value == nil {
		return "-"
	}
	return fmt.Sprint(*value)
}

func TestLlamaLaunch(t *testing.T) {
	for _, test := range []struct {
		args        string
		environment []string
		want        string // threads, GPU layers, embeddings, sleep timer, port
	}{
		{"-m a.gguf", []string{}, "- - false false 8080"},
		{"-m a.gguf", nil, "- - - false 8080"},
		{"-t 2 --threads 6 -ngl 0 --embedding --port 9 --sleep-idle-seconds 60", nil, "6 0 true true 9"},
		{"-m a.gguf -t -1 --n_gpu_layers auto --sleep-idle-seconds -1 -tb 4 -ngld 5 --port", []string{}, "- - false false 8080"},
		{"-t 3", []string{"LLAMA_ARG_THREADS=8", "LLAMA_ARG_N_GPU_LAYERS=33", "LLAMA_ARG_EMBEDDINGS=1", "=5"}, "3 33 true false 8080"},
	} {
		got := LlamaLaunch(strings.Fields(test.args), test.environment)
		if got := fmt.Sprintf("%s %s %s %t %d", show(got.Threads), show(got.GPULayers), show(got.Embeddings), got.SleepTimer, got.port); got != test.want {
			t.Errorf("%s %v: got %q, want %q", test.args, test.environment, got, test.want)
		}
	}
}

func TestServersAreKnownUnderTheirInterpreters(t *testing.T) {
	for line, want := range map[string]bool{
		"python3 -m sglang.launch_server --port 1":     true,
		"python3.12 /opt/bin/vllm serve m":             true,
		"java -Xmx1g -cp x ai.djl.serving.ModelServer": true,
		"python3 -m http.server":                       false,
		"waitscope serve --server vllm":                false,
	} {
		if words := strings.Fields(line); hostsServer(words[0], words[1:]) != want {
			t.Errorf("%s: want %t", line, want)
		}
	}
}

func TestAListenerThatIsNoModelServerIsNotReported(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("elsewhere, listing sockets can need another program")
	}
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	address := &url.URL{Scheme: "http", Host: socket.Addr().String()}
	if listeners, local := Listeners(t.Context(), address); !local || len(listeners) != 1 || listeners[0].Address.String() != address.Host {
		t.Errorf("got %v, local %t", listeners, local)
	}
	if server := Find(t.Context(), address); server != nil {
		t.Errorf("took this test for %+v", server)
	}
}
