package spans

import (
	"slices"
	"strings"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

// harmlessText lists the attributes whose text is the server's own, or an id. Any other text may
// quote a prompt or a reply, as SGLang's reasons for an abort and Python's exceptions do.
var harmlessText = []string{
	"gen_ai.request.id", "gen_ai.request.model", "gen_ai.response.model", "gen_ai.response.finish_reasons",
	"rid", "module", "host_id", "thread_label", "bootstrap_room", "forward_mode", "bid",
	"code.function", "code.namespace", "code.filepath", "exception.type",
}

// scrub removes whatever could hold a prompt, a reply or a key.
func scrub(resources []*tracepb.ResourceSpans) {
	for _, resource := range resources {
		if described := resource.GetResource(); described != nil {
			described.Attributes = slices.DeleteFunc(described.Attributes, func(attribute *common.KeyValue) bool {
				return strings.HasPrefix(attribute.GetKey(), "process.command") // it may have --api-key
			})
		}
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				scrubSpan(span)
			}
		}
	}
}

func scrubSpan(span *tracepb.Span) {
	before := len(span.Attributes)
	span.Attributes = slices.DeleteFunc(span.Attributes, mayBePrivate)
	span.DroppedAttributesCount += uint32(before - len(span.Attributes))
	for _, event := range span.Events {
		event.Attributes = slices.DeleteFunc(event.Attributes, mayBePrivate)
	}
	for _, link := range span.Links {
		link.Attributes = slices.DeleteFunc(link.Attributes, mayBePrivate)
	}
	if span.Status != nil {
		span.Status.Message = ""
	}
}

func mayBePrivate(attribute *common.KeyValue) bool {
	switch attribute.GetValue().GetValue().(type) {
	case *common.AnyValue_IntValue, *common.AnyValue_DoubleValue, *common.AnyValue_BoolValue:
		return attribute.GetKey() == "matched" // the token that stopped a reply
	case *common.AnyValue_StringValue:
		return !slices.Contains(harmlessText, attribute.GetKey())
	}
	return true // a list of numbers may be tokens
}
