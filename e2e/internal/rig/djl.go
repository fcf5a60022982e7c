package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// DJLVariable names the folder of a DJL Serving release, which has lib/ and conf/. No registry that
// e2e/install.sh uses has that server, so without it its tests are skipped, in CI too.
const DJLVariable = "WAITSCOPE_DJL"

// StartDJL runs DJL Serving with one worker and a rolling batch, whose handler sleeps for each step.
// It has no key, no KV cache, and no timings in replies or spans. Args are lines for the model's
// serving.properties. It needs a JDK.
func StartDJL(t T, o BatchOptions) *BatchServer {
	t.Helper()
	release := os.Getenv(DJLVariable)
	if release == "" {
		t.Skipf("set %s to the folder of a DJL Serving release", DJLVariable)
	}
	python, source := PartFile(t, "python/djl/bin/python"), filepath.Join(Root(t), "e2e/servers/djl")
	home, classes := t.TempDir(), filepath.Join(release, "lib", "*")
	model, truthFile := filepath.Join(home, "models", Model), filepath.Join(home, "truth.jsonl")
	Must(t, os.MkdirAll(model, 0o700))
	Must(t, os.Symlink(filepath.Join(source, "model.py"), filepath.Join(model, "model.py")))
	Must(t, os.WriteFile(filepath.Join(model, "serving.properties"), []byte(djlProperties(o.withDefaults())), 0o600))
	Output(t, Command{Path: "javac", Args: []string{"-proc:none", "-cp", classes, "-d", home, "Arrivals.java"}, Dir: source})

	url := "http://" + FreeAddress(t)
	settings := fmt.Sprintf("inference_address=%s\nmanagement_address=%[1]s\nmodel_store=models\nload_models=ALL\n", url)
	process := Start(t, Command{
		Path: "java",
		Args: []string{
			"-cp", classes + ":" + home + ":" + source, // the last two hold the plugin
			"-XX:ActiveProcessorCount=2", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
			"-Dlog4j.configurationFile=" + filepath.Join(release, "conf", "log4j2.xml"),
			"ai.djl.serving.ModelServer", "--config-file", WriteFile(t, "config.properties", settings),
		},
		Env: append([]string{
			// Either keeps DJL from asking the cloud's metadata address, and from reporting its use.
			"DJL_OFFLINE=true", "OPT_OUT_TRACKING=true",
			"MODEL_SERVER_HOME=" + home, "DJL_CACHE_DIR=" + filepath.Join(home, "cache"), "SERVING_PROMETHEUS=true",
			"PYTHON_EXECUTABLE=" + python, "OMP_NUM_THREADS=1", "TRUTH_FILE=" + truthFile,
		}, o.Env...),
		Dir: home,
		Ready: func() bool { // /ping is 200 while the model loads
			return Answers(url+"/ping")() && Get(t, url+"/ping", "").JSON(Model+".status").Str == "Healthy"
		},
	})
	return &BatchServer{Server: &Server{Process: process, URL: url}, TruthFile: truthFile}
}

func djlProperties(o BatchOptions) string {
	return fmt.Sprintf(`engine=Python
minWorkers=1
maxWorkers=1
option.rolling_batch=auto
option.max_rolling_batch_size=%d
option.step_ms=%g
option.prefill_ms=%g
option.decode_ms=%g
option.jitter=%g
%s
`, o.Batch, o.StepMs, o.PrefillMs, o.DecodeMs, o.Jitter, strings.Join(o.Args, "\n"))
}
