package service

import (
	"slices"

	"waitscope/internal/app/version"
	"waitscope/internal/store/history"
)

// noteStart tells the history of this process, and from then on of changes to the keys' limits.
func (s *Service) noteStart() {
	kind := history.ChangeStart
	if s.options.Process != nil && s.options.Process.IsUpgrade() {
		kind = history.ChangeUpgrade
	}
	s.noteSettings(kind, nil)
	s.ring.WatchLimits(func(limits map[string]string) { s.history.NoteKeys(limits) })
}

func (s *Service) noteSettings(kind history.ChangeKind, changed []string) {
	setup := s.settings.Load().Setup()
	setup["version"] = version.String()
	// Keys' limits are a change of their own, and prices change nothing for a request.
	changed = slices.DeleteFunc(slices.Clone(changed), func(name string) bool { return name == "keys" || name == "prices" })
	s.history.NoteSettings(kind, setup, changed)
}
