package installed_test

import (
	"slices"
	"strings"
	"testing"

	"waitscope/e2e/internal/rig"
)

// TestService runs the unit's command as the unit's user. systemd checks the unit, but does not run it.
func TestService(t *testing.T) {
	needPackaged(t)
	const unit = "/lib/systemd/system/waitscope.service"
	if verified := rig.Run(t, rig.Command{Path: "systemd-analyze", Args: []string{"verify", unit}}); verified != (rig.Result{}) {
		t.Errorf("systemd-analyze verify: %+v", verified)
	}
	rig.Output(t, rig.Command{Path: "systemd-analyze", Args: []string{"security", "--offline=true", "--threshold=20", unit}})

	user := valuesAfter(t, "User=", unit)[0]
	asService := func(args ...string) rig.Command {
		become := []string{"--reuid", user, "--regid", user, "--clear-groups", "--no-new-privs", "--pdeathsig", "KILL"}
		return rig.Command{Path: "setpriv", Args: slices.Concat(become, args), Dir: "/", Env: []string{"HOME=/var/lib/waitscope"}}
	}
	asRoot := func(args ...string) rig.Command { return rig.Command{Path: args[0], Args: args[1:]} }

	// No command is told where the data folder is.
	key := strings.TrimSpace(rig.Output(t, asService("waitscope", "keys", "new", "first")))

	server, listen, admin := rig.StartLlama(t, rig.ServerOptions{}), rig.FreeAddress(t), rig.FreeAddress(t)
	serve := asService(strings.Fields(valuesAfter(t, "ExecStart=", unit)[0])...)
	serve.Env = append(serve.Env, "WAITSCOPE_LISTEN="+listen, "WAITSCOPE_ADMIN_LISTEN="+admin,
		"WAITSCOPE_UPSTREAM="+server.URL, "WAITSCOPE_UPSTREAM_KEY="+server.Key)
	serve.Ready = rig.Answers("http://" + admin + "/readyz")
	service := rig.Start(t, serve)
	ids := []string{checkChat(t, "http://"+listen, key)}

	// People type sudo, and what root writes or reads must stay usable by the service.
	key = strings.TrimSpace(rig.Output(t, asRoot("waitscope", "keys", "new", "second")))
	if status := service.Stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	rig.Output(t, asRoot("waitscope", "history"))
	service.Start()
	ids = append(ids, checkChat(t, "http://"+listen, key))
	service.Stop()

	history := rig.Output(t, asService("waitscope", "history", "--json"))
	for _, id := range ids {
		if !strings.Contains(history, id) {
			t.Errorf("the history lacks %s:\n%s", id, history)
		}
	}
}
