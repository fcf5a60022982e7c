package dialect

import "cmp"

// failures reads the error shapes of every server, on every path.
var failures = dialect{
	fields: fields{
		"error": func(r *reading, v value) { r.Failed = r.Failed || v.IsObject() || v.HasText() },
		// SGLang's flat error, and the error events of Responses and Messages.
		"object":     failIfError,
		"type":       readType,
		"error.type": (*reading).setErrorType,
		"error_type": (*reading).setErrorType,
		// DJL's bare code and message, which it sends in chat streams too.
		"code":    func(r *reading, v value) { r.event.code = count(v).V >= 400 },
		"message": func(r *reading, v value) { r.event.message = v.IsString() },
	},
	settle: func(r *reading) {
		if r.event.code && r.event.message {
			r.Failed, r.ErrorType = true, cmp.Or(r.ErrorType, r.event.errorClass)
		}
	},
}

// readType also keeps the name of an exception's class, which SGLang and DJL put beside code and message.
func readType(r *reading, v value) {
	failIfError(r, v)
	if v.Contains("Error") || v.Contains("Exception") {
		r.event.errorClass = name(v)
	}
}

func failIfError(r *reading, v value) { r.Failed = r.Failed || v.Is("error") }

func (r *reading) setErrorType(v value) { r.ErrorType = cmp.Or(r.ErrorType, name(v)) }
