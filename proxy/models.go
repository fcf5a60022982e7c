package proxy

import (
	"cmp"
	"time"

	"waitscope/internal/measure/wait"
)

// maxModels bounds the models, and the aliases, that a backend remembers while no request is for them.
const maxModels = 1000

// modelTable is what a backend knows of each model, by modelKey. The backend's lock guards it.
type modelTable struct {
	byKey   map[string]*modelUse
	aliases map[string]string // names that the server has answered with another, loaded model
}

// modelUse is one model on one server.
type modelUse struct {
	key        string
	placed     int
	slots      int // as last stated
	learned    wait.SlotCount
	lastOutput time.Time
	lastEnd    time.Time // of a request, while the model was loaded
}

func newModelTable() modelTable {
	return modelTable{byKey: map[string]*modelUse{}, aliases: map[string]string{}}
}

// of returns a model's entry. Follow it with forgetIfIdle, unless a request is placed.
func (t *modelTable) of(key string) *modelUse {
	key = cmp.Or(t.aliases[key], key)
	if t.byKey[key] == nil {
		t.byKey[key] = &modelUse{key: key}
	}
	return t.byKey[key]
}

// forgetIfIdle keeps invented names from taking memory.
func (t *modelTable) forgetIfIdle(model *modelUse) {
	unknown := model.slots == 0 && model.lastOutput.IsZero()
	if model.placed == 0 && (unknown || len(t.byKey) > maxModels) {
		delete(t.byKey, model.key)
	}
}

func (t *modelTable) noteLoaded(view *serverView) {
	for key, slots := range view.loaded {
		delete(t.aliases, key)
		if slots > 0 {
			t.of(key).slots = slots
		}
	}
}

func (t *modelTable) noteAnswer(view *serverView, asked, answered string) {
	if asked != answered && !view.isLoaded(asked) && view.isLoaded(answered) && len(t.aliases) < maxModels {
		t.aliases[asked] = answered
	}
}

func (t *modelTable) placedUnnamed() int {
	if unnamed := t.byKey[""]; unnamed != nil {
		return unnamed.placed
	}
	return 0
}

func (t *modelTable) placedUnloaded(view *serverView) (placed int) {
	for _, model := range t.byKey {
		if !model.isLoaded(view) {
			placed += model.placed
		}
	}
	return placed
}

// othersRun reports whether a loaded model other than this one has requests.
func (t *modelTable) othersRun(view *serverView, own *modelUse) bool {
	for _, model := range t.byKey {
		if model != own && model.placed > 0 && model.isLoaded(view) {
			return true
		}
	}
	return false
}

// unloadedAt returns the last moment in a model's load at which a request ended for another model
// that then had to make room. Ollama counts the wait for that as loading.
func (t *modelTable) unloadedAt(view *serverView, own *modelUse, from, to time.Time) time.Time {
	last := from
	for _, model := range t.byKey {
		coexists := view.Time.After(model.lastEnd) && view.isLoaded(model.key) && view.isLoaded(own.key)
		if model != own && !coexists && model.lastEnd.After(last) && !model.lastEnd.After(to) {
			last = model.lastEnd
		}
	}
	return last
}

// isWarm reports whether the model has answered since the server was last seen.
func (m *modelUse) isWarm(view *serverView) bool {
	return !m.lastOutput.IsZero() && !m.lastOutput.Before(view.Time)
}

func (m *modelUse) isLoaded(view *serverView) bool { return view.isLoaded(m.key) || m.isWarm(view) }

func (m *modelUse) statedSlots(view *serverView) int {
	if view.Loaded == nil {
		return view.Slots
	}
	return cmp.Or(m.slots, view.Slots)
}

func (m *modelUse) replaySlots(view *serverView) int {
	return cmp.Or(m.statedSlots(view), m.learned.Slots())
}
