package main

import (
	"context"
	"time"

	"waitscope/internal/explain/report"
)

type reportCommand struct {
	Range historyRange `embed:""`
	Scope historyScope `embed:""`
	JSON  bool         `name:"json" help:"Print the report as JSON."`
}

func (*reportCommand) Help() string {
	return `Reads the history, whether or not the proxy is running. It covers the last hour unless told otherwise.

Examples:

	waitscope report
	waitscope report --since 2d
	waitscope report --at 15:10 --upstream gpu2
	waitscope report --since "yesterday 9am" --until 17:00 --json`
}

func (c *reportCommand) Run(ctx context.Context, app *app) error {
	within, err := c.Range.resolve(time.Now(), time.Hour)
	if err != nil {
		return exitError{err, exitUsage}
	}
	store, err := openHistory(app)
	if err != nil {
		return err
	}
	defer store.Close()
	unfinished, err := store.Unfinished(ctx)
	if err != nil {
		return err
	}
	built, err := report.BuildFor(ctx, store, c.Scope.resolve(), within, unfinished)
	if err != nil {
		return err
	}
	if c.JSON {
		err = app.printJSON(built)
	} else {
		err = built.WriteText(app.stdout)
	}
	if err != nil || built.Requests > 0 {
		return err
	}
	return explainNoMatch(ctx, app, store, c.Scope.resolve(), within)
}
