package proxy

import (
	"cmp"
	"strings"
)

// serverView is a ServerState that can be asked about a model by any spelling of its name.
type serverView struct {
	ServerState
	loaded map[string]int
}

func newServerView(state ServerState) *serverView {
	view := &serverView{ServerState: state, loaded: make(map[string]int, len(state.Loaded))}
	for name, slots := range state.Loaded {
		view.loaded[view.slotSet(name)] = slots
	}
	return view
}

// slotSet names the slots that serve a model. A server with one model has one set, whatever name
// a request gives.
func (v *serverView) slotSet(model string) string {
	if v.Loaded == nil {
		return ""
	}
	return strings.TrimSuffix(strings.ToLower(model), ":latest")
}

// slots returns the size of a set, or 0 if that is unknown.
func (v *serverView) slots(set string) int { return cmp.Or(v.loaded[set], v.Slots) }

func (v *serverView) hasFixedSlots() bool {
	for _, slots := range v.loaded {
		if slots > 0 {
			return true
		}
	}
	return v.Slots > 0
}

// lane names the gate's lane for a model. Models that are not loaded share one, so that inventing
// names is no way round the gate.
func (v *serverView) lane(model string) string {
	if v.Loaded == nil || !v.isLoaded(model) {
		return ""
	}
	return v.slotSet(model)
}

func (v *serverView) isLoaded(model string) bool {
	_, loaded := v.loaded[v.slotSet(model)]
	return loaded || v.Loaded == nil
}
