package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"waitscope/internal/admit/keys"
	"waitscope/internal/app/config"
	"waitscope/internal/explain/report"
)

// reportKeys is how `report` is told whose requests to cover.
type reportKeys struct {
	Key   []string `sep:"none" placeholder:"NAME" help:"Only this key's requests. Given twice, both."`
	Label []string `sep:"none" placeholder:"NAME=VALUE" help:"Only those of keys with this label, such as team=search; team= is keys without one."`
}

func (f *reportKeys) resolve() (report.Choice, error) {
	choice := report.Choice{Keys: trimmed(f.Key), Labels: map[string][]string{}}
	for _, text := range trimmed(f.Label) {
		name, value, ok := strings.Cut(text, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		if !ok || name == "" {
			return choice, fmt.Errorf("--label: %q is not a label like team=search", text)
		}
		choice.Labels[name] = append(choice.Labels[name], strings.TrimSpace(value))
	}
	return choice, nil
}

// keyLabels returns the labels of the folder's and the config file's keys, by name in lower case.
func keyLabels(dir string, file *config.Config) (map[string]keys.Labels, error) {
	stored, err := keys.ReadLabels(dir)
	all := map[string]keys.Labels{}
	for name, labels := range stored {
		all[strings.ToLower(name)] = labels
	}
	for _, entry := range file.Keys {
		all[strings.ToLower(entry.Name)] = entry.Labels
	}
	return all, err
}

// checkLabelsExist keeps a misspelt team from looking like one that used nothing.
func checkLabelsExist(choice report.Choice, all map[string]keys.Labels) error {
	const mostNamed = 20
	known := map[string]bool{}
	for _, labels := range all {
		for name, value := range labels {
			known[name+"="+strings.ToLower(value)] = true
		}
	}
	names := slices.Sorted(maps.Keys(known))
	for _, name := range slices.Sorted(maps.Keys(choice.Labels)) {
		for _, value := range choice.Labels[name] {
			isName := func(label string) bool { return strings.HasPrefix(label, name+"=") }
			switch {
			case known[name+"="+strings.ToLower(value)], value == "" && slices.ContainsFunc(names, isName):
			case len(names) == 0:
				return errors.New("--label: no key has a label; give one with `waitscope keys set NAME --label team=search`, or name the --config that has the keys")
			default:
				return fmt.Errorf("--label: no key has %s=%s; some that there are: %s", name, value, strings.Join(names[:min(len(names), mostNamed)], ", "))
			}
		}
	}
	return nil
}
