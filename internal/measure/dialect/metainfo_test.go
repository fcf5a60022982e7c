package dialect

import "testing"

// These were recorded from SGLang 1.0.1, for chats that set return_meta_info.
func TestSGLangStatesAChatsTimes(t *testing.T) {
	for file, want := range map[string]string{
		"chat-meta-info":    "model=tiny in=4 cached=3 out=3 retracted=0 queue=16ms prefill=17ms decode=30ms finish=length",
		"chat-meta-info-n2": "model=tiny in=4 cached=3 out=6 retracted=0 finish=length",
		// Its queue_time is 434 ms, nearly all of it after the retraction.
		"chat-retracted": "model=tiny in=3 cached=1 out=330 retracted=1 queue=27ms prefill=15ms decode=4.176s finish=length",
	} {
		t.Run(file, func(t *testing.T) { expectCapture(t, "sglang/"+file, chatPath, want) })
	}
}
