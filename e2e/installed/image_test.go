package installed_test

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"

	"waitscope/e2e/internal/rig"
)

// TestImage needs no container engine. It runs the Dockerfile's build commands on what .dockerignore
// lets in, then its program in a chroot of the result, with the Kubernetes example's variables and probes.
func TestImage(t *testing.T) {
	needPackaged(t)
	dockerfile := func(instruction string) []string { return valuesAfter(t, instruction+" ", rig.Root(t), "Dockerfile") }
	words := func(instruction string) (list []string) {
		line := dockerfile(instruction)[0]
		rig.Must(t, json.Unmarshal([]byte(line[strings.Index(line, "["):]), &list))
		return list
	}
	image, server, container := buildImage(t, dockerfile("RUN")), rig.StartLlama(t, rig.ServerOptions{}), sidecar(t)

	var env []string
	published := map[string]string{} // a port in the container to a URL here
	for _, variable := range dockerfile("ENV") {
		if start, port, isAddress := strings.Cut(variable, ":"); isAddress {
			free := rig.FreeAddress(t)
			_, freePort, _ := net.SplitHostPort(free)
			variable, published[port] = start+":"+freePort, "http://"+free
		}
		env = append(env, variable)
	}
	fromCluster := map[string]string{"api-key": rig.ClientKey, "admin-key": rig.AdminKey, "metadata.name": "model-0"}
	for _, variable := range container.Get("env").Array() {
		reference := variable.Get("valueFrom.secretKeyRef.key").Str + variable.Get("valueFrom.fieldRef.fieldPath").Str
		env = append(env, variable.Get("name").Str+"="+variable.Get("value").Str+fromCluster[reference])
	}
	env = append(env, "WAITSCOPE_UPSTREAM="+server.URL, "WAITSCOPE_UPSTREAM_KEY="+server.Key)
	inImage := func(args ...string) rig.Command {
		return rig.Command{Path: "chroot", Args: slices.Concat([]string{"--userspec=" + dockerfile("USER")[0], image}, args), Env: env}
	}
	port := func(name string) string {
		return published[container.Get(`ports.#(name="`+name+`").containerPort`).String()]
	}
	probe := func(name string) func() bool {
		return rig.Answers(port(container.Get(name+".httpGet.port").Str) + container.Get(name+".httpGet.path").Str)
	}

	serve := inImage(slices.Concat(words("ENTRYPOINT"), words("CMD"))...)
	serve.Ready = probe("readinessProbe")
	process := rig.Start(t, serve)
	id := checkChat(t, port("clients"), rig.ClientKey)
	if status := rig.Get(t, port("admin")+"/api/requests", "").Status; status != 401 {
		t.Errorf("the open admin address answers %d without a key", status)
	}
	rig.Eventually(t, "the request in the history", func() bool {
		return strings.Contains(rig.Get(t, port("admin")+"/api/requests", rig.AdminKey).Body, id)
	})

	server.Kill()
	rig.Eventually(t, "the readiness probe to fail", func() bool { return !probe("readinessProbe")() })
	if !probe("livenessProbe")() {
		t.Errorf("the liveness probe fails with the server")
	}
	rig.Output(t, inImage(words("HEALTHCHECK")...))
	process.Stop()
	if rig.Run(t, inImage(words("HEALTHCHECK")...)).ExitCode != 1 {
		t.Errorf("the health check of a stopped proxy does not exit with 1")
	}
}

func buildImage(t *testing.T, commands []string) (image string) {
	context, image := t.TempDir(), t.TempDir()
	rig.Must(t, os.Chmod(image, 0o755))
	included := valuesAfter(t, "!", rig.Root(t), ".dockerignore")
	rig.Output(t, rig.Command{Path: "cp", Args: slices.Concat([]string{"-r"}, included, []string{context}), Dir: rig.Root(t)})
	for _, command := range commands {
		command = strings.ReplaceAll(command, "/image/", image+string(filepath.Separator))
		rig.Output(t, rig.Command{Path: "sh", Args: []string{"-c", command}, Dir: context, Env: os.Environ()})
	}
	return image
}

// sidecar returns waitscope's container in the Kubernetes example.
func sidecar(t *testing.T) gjson.Result {
	file, err := os.Open(filepath.Join(rig.Root(t), "configs/kubernetes/sidecar.yaml"))
	rig.Must(t, err)
	defer file.Close()
	var deployment map[string]any
	rig.Must(t, yaml.NewDecoder(file).Decode(&deployment))
	text, err := json.Marshal(deployment)
	rig.Must(t, err)
	return gjson.GetBytes(text, `spec.template.spec.containers.#(name="waitscope")`)
}
