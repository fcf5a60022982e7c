package otlptest

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// JSON returns everything received, an export a line, in protobuf's JSON form.
func (c *Collector) JSON() string {
	c.mu.Lock()
	received := slices.Clone(c.received)
	c.mu.Unlock()
	var text strings.Builder
	for _, kept := range received {
		message := kept.kind.New().Interface()
		if err := proto.Unmarshal(kept.wire, message); err != nil {
			panic(err) // take wrote these bytes
		}
		text.WriteString(protojson.MarshalOptions{}.Format(message) + "\n")
	}
	return text.String()
}

// Size is how many bytes of memory the received exports take.
func (c *Collector) Size() (size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, kept := range c.received {
		size += cap(kept.wire)
	}
	return size
}

// Metrics returns every metric received, oldest first.
func (c *Collector) Metrics() []gjson.Result {
	return c.All("resourceMetrics.#.scopeMetrics.#.metrics")
}

// Spans returns every span received.
func (c *Collector) Spans() []gjson.Result { return c.All("resourceSpans.#.scopeSpans.#.spans") }

// Logs returns every log record received.
func (c *Collector) Logs() []gjson.Result { return c.All("resourceLogs.#.scopeLogs.#.logRecords") }

// Points returns the data points in a metric's latest export.
func (c *Collector) Points(name string) []gjson.Result {
	for _, metric := range slices.Backward(c.Metrics()) {
		if metric.Get("name").String() == name {
			return Points(metric)
		}
	}
	return nil
}

// All returns what a gjson path finds in every export, as one flat list.
func (c *Collector) All(path string) (found []gjson.Result) {
	for line := range strings.Lines(c.JSON()) {
		found = append(found, gjson.Get(line, path+`|@flatten:{"deep":true}`).Array()...)
	}
	return found
}

// Points returns a metric's data points, whatever its type.
func Points(metric gjson.Result) []gjson.Result { return metric.Get("*.dataPoints").Array() }

// Attributes returns the attributes of a point, span, log record or resource, as text.
func Attributes(of gjson.Result) map[string]string {
	values := map[string]string{}
	for _, attribute := range of.Get("attributes").Array() {
		values[attribute.Get("key").String()] = attribute.Get("value.*").String()
	}
	return values
}
