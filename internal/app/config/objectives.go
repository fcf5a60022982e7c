package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"waitscope/internal/alert/objective"
)

const (
	maxObjectives    = 32
	maxNamesListed   = 100 // keys, or models, of one objective
	minWindow        = 5 * time.Second
	maxWindow        = 24 * time.Hour
	defaultShare     = "95%"
	defaultWindow    = 10 * time.Minute
	defaultMinMisses = 3
)

var errName = errors.New("a name has up to 64 letters, digits and . _ : -, and starts with a letter or a digit")

// Objective is a promise of how soon requests start, as the file gives it.
type Objective struct {
	Name         string
	Keys, Models []string
	Share        string
	StartWithin  time.Duration
	Window       time.Duration
	MinMisses    int
	RecoverAfter time.Duration
}

// check fills in the defaults.
func (o *Objective) check() error {
	o.Share, o.Window = cmp.Or(o.Share, defaultShare), cmp.Or(o.Window, defaultWindow)
	o.MinMisses, o.RecoverAfter = cmp.Or(o.MinMisses, defaultMinMisses), cmp.Or(o.RecoverAfter, o.Window/5)
	switch {
	case o.Name == "":
		return errors.New("needs a name, like chat")
	case !upstreamName.MatchString(o.Name):
		return errName
	case o.StartWithin <= 0:
		return errors.New("needs start_within, a time like 2s")
	case o.Window < minWindow || o.Window > maxWindow:
		return fmt.Errorf("window: %v is not between 5s and 24h", o.Window)
	case len(o.Keys) > maxNamesListed || len(o.Models) > maxNamesListed:
		return fmt.Errorf("lists more keys or models than the limit of %d", maxNamesListed)
	}
	for _, s := range settingsOf(o) {
		if err := checkKind(s); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	_, err := parseShare(o.Share)
	return err
}

// parseShare takes 95%, 95 and 0.95 for the same.
func parseShare(text string) (float64, error) {
	number, isPercent := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(number), ",", "."), 64)
	if isPercent || share > 1 {
		share /= 100
	}
	if valid := err == nil && share > 0 && share <= 1; !valid {
		return 0, fmt.Errorf("share: %q is not a share like 95%%, above 0%% and up to 100%%", text)
	}
	return share, nil
}

func (c *Config) checkObjectives() error {
	return checkNames(c.Objectives, maxObjectives, func(o Objective) string { return o.Name })
}

func checkNames[T any](items []T, most int, nameOf func(T) string) error {
	if len(items) > most {
		return fmt.Errorf("there are more than the limit of %d", most)
	}
	for i, item := range items {
		if slices.ContainsFunc(items[:i], func(other T) bool { return strings.EqualFold(nameOf(other), nameOf(item)) }) {
			return fmt.Errorf("two are named %s; give each a name of its own", nameOf(item))
		}
	}
	return nil
}

// ReadObjectives returns the objectives of settings that have been checked.
func (c *Config) ReadObjectives() []objective.Objective {
	objectives := make([]objective.Objective, len(c.Objectives))
	for i, o := range c.Objectives {
		share, _ := parseShare(o.Share)
		objectives[i] = objective.Objective{
			Name: o.Name, Keys: o.Keys, Models: o.Models, Share: share, StartWithin: o.StartWithin,
			Window: o.Window, MinMisses: o.MinMisses, RecoverAfter: o.RecoverAfter,
		}
	}
	return objectives
}
