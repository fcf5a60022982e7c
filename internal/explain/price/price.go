// Package price says what the use of a model costs.
package price

import (
	"errors"
	"fmt"
	"strings"

	"waitscope/internal/measure/modelname"
)

// AnyModel stands for every model that has no price of its own.
const AnyModel = "*"

// Price is one model's prices, in any one currency. What is nil is not charged for, except that
// cached tokens then cost as much as other input.
type Price struct {
	Model                 string
	Input, Cached, Output *float64 // for a million tokens
	SlotHour              *float64
}

// Normalize checks a Price as a person wrote it.
func (p *Price) Normalize() error {
	if p.Model = strings.TrimSpace(p.Model); p.Model == "" {
		p.Model = AnyModel
	}
	switch {
	case p.Model != AnyModel && strings.Contains(p.Model, AnyModel):
		return errors.New("give a model's whole name, or leave out model for all that have no price of their own")
	case p.Input == nil && p.Output == nil && p.SlotHour == nil:
		return errors.New("give input or output for a million tokens, or slot_hour")
	case p.Input == nil && p.Cached != nil:
		return errors.New("cached needs input too")
	}
	return nil
}

// List is the prices of the config file.
type List []Price

// Distinct returns an error that names the first model with two prices, and its index.
func (l List) Distinct() (int, error) {
	seen := map[string]bool{}
	for i, p := range l {
		if seen[modelname.Key(p.Model)] {
			return i, fmt.Errorf("%q already has a price; keep one", p.Model)
		}
		seen[modelname.Key(p.Model)] = true
	}
	return 0, nil
}

// Of returns nil for a model that has no price.
func (l List) Of(model string) (fallback *Price) {
	key := modelname.Key(model)
	for i := range l {
		switch modelname.Key(l[i].Model) {
		case key:
			return &l[i]
		case AnyModel:
			fallback = &l[i]
		}
	}
	return fallback
}
