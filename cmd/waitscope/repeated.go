package main

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/alecthomas/kong"
)

// repeatedFlags returns a warning for each flag that takes one value and was given several.
func repeatedFlags(parsed *kong.Context) (warnings []string) {
	times := map[string]int{}
	for _, step := range parsed.Path {
		if step.Flag == nil || step.Flag.IsCumulative() || step.Flag.Target.Kind() == reflect.Slice { // kong overlooks a named slice
			continue
		}
		name := step.Flag.Name
		times[name]++
		if times[name] != 2 {
			continue
		}
		warning := fmt.Sprintf("--%s is given more than once, and only the last counts", name)
		if name == "upstream" && slices.ContainsFunc(parsed.Flags(), func(f *kong.Flag) bool { return f.Name == "upstreams" }) {
			warning += "; for several servers use --upstreams name=URL,name=URL"
		}
		warnings = append(warnings, warning)
	}
	return warnings
}
