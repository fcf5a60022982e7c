package dialect

import (
	"bytes"
	"slices"

	"waitscope/internal/measure/dialect/jsonscan"
)

// maxStoredIDs is more than a request has fields for, unless it repeats them.
const maxStoredIDs = 4

// Demands is what a request asks for beyond a reply. A field counts wherever it is repeated and in
// any letter case, since servers differ in which they take.
type Demands struct {
	Background   bool     // the work is to go on after the reply
	ModelControl string   // the name of a field that can make Ollama unload or reload a model
	ModelURL     bool     // a form names a place for DJL to load a model from
	StoredIDs    []string // stored responses that it continues, or would overwrite

	whole, doubtful bool
}

// Certain reports whether the body was one that a server cannot read differently: JSON in UTF-8.
func (d *Demands) Certain() bool { return d.whole && !d.doubtful }

// noteStart looks for the zeros of UTF-16 and UTF-32, which Python's servers take too.
func (d *Demands) noteStart(p []byte, offset int64) {
	if offset < 4 && bytes.IndexByte(p[:min(len(p), 4-int(offset))], 0) >= 0 {
		d.doubtful = true
	}
}

func (r *Request) noteStoredID(v value) {
	demands := &r.Demands
	switch id := v.Text(); {
	case id == "" || slices.Contains(demands.StoredIDs, id):
	case len(demands.StoredIDs) == maxStoredIDs || v.Size() > len(v.Start()):
		demands.doubtful = true
	default:
		demands.StoredIDs = append(demands.StoredIDs, id)
	}
}

func demandFields() jsonscan.Fields[Request] {
	all := jsonscan.Fields[Request]{
		"background": func(r *Request, v value) {
			r.Demands.Background = r.Demands.Background || !v.Is("false") && !v.Is("null")
		},
		"previous_response_id": (*Request).noteStoredID,
		"request_id": func(r *Request, v value) { // vLLM and SGLang store the response under it
			if r.endpoint.Stores {
				r.noteStoredID(v)
			}
		},
	}
	for _, name := range []string{
		"keep_alive", "options.num_ctx", "options.num_batch", "options.num_gpu", "options.main_gpu", "options.use_mmap",
		"options.num_thread",
	} {
		all[name] = func(r *Request, v value) {
			if !v.Is("null") {
				r.Demands.ModelControl = name
			}
		}
	}
	return all
}
