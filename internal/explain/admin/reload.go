package admin

import (
	"net/http"

	"waitscope/internal/forward/apierror"
)

// reloadRefusal asks for no key on loopback, since a reload only does what the files already say.
func (s *server) reloadRefusal(r *http.Request) *apierror.Error {
	if s.Loopback && s.trustedHost(r.Host) {
		return nil
	}
	return s.actRefusal(r)
}

func (s *server) reload(w http.ResponseWriter, _ *http.Request) {
	changed, err := s.Reload()
	if err != nil {
		refuse(w, http.StatusConflict, "reload_refused", "Nothing has changed: "+err.Error())
		return
	}
	s.writeJSON(w, map[string][]string{"changed": append([]string{}, changed...)})
}
