package main

import (
	"fmt"
	"runtime"

	"waitscope/internal/app/version"
)

type versionCommand struct{}

func (*versionCommand) Run(app *app) error {
	_, err := fmt.Fprintf(app.stdout, "waitscope %s (%s, %s/%s)\n", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
