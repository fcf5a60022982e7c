package dialect

import "cmp"

// failures reads the error shapes of every server, on every path.
var failures = dialect{
	fields: fields{
		"error": func(r *reading, v value) { r.Failed = r.Failed || v.IsObject() || v.HasText() },
		// SGLang's flat error, and the error events of Responses and Messages.
		"object":     failIfError,
		"type":       failIfError,
		"error.type": (*reading).setErrorType,
		"error_type": (*reading).setErrorType,
		// DJL's bare code and message, which it sends in chat streams too.
		"code":    func(r *reading, v value) { r.event.code = count(v).V >= 400 },
		"message": func(r *reading, v value) { r.event.message = v.IsString() },
	},
	settle: func(r *reading) { r.Failed = r.Failed || r.event.code && r.event.message },
}

func failIfError(r *reading, v value) { r.Failed = r.Failed || v.Is("error") }

func (r *reading) setErrorType(v value) { r.ErrorType = cmp.Or(r.ErrorType, name(v)) }
