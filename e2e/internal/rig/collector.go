package rig

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"
)

// Collector is a running OpenTelemetry Collector that writes what it receives to File, as OTLP JSON.
type Collector struct {
	*Process
	GRPCAddress, HTTPAddress string
	File                     string
}

const collectorConfig = `
receivers:
  otlp: {protocols: {grpc: {endpoint: %q}, http: {endpoint: %q}}}
exporters:
  file: {path: %q, append: true, flush_interval: 50ms}
service:
  telemetry: {metrics: {level: none}}
  pipelines:
    metrics: {receivers: [otlp], exporters: [file]}
    traces: {receivers: [otlp], exporters: [file]}
    logs: {receivers: [otlp], exporters: [file]}
`

// StartCollector runs a collector for metrics, spans and logs. Its file outlives a restart.
func StartCollector(t T) *Collector {
	t.Helper()
	c := &Collector{GRPCAddress: FreeAddress(t), HTTPAddress: FreeAddress(t), File: filepath.Join(t.TempDir(), "otlp.jsonl")}
	config := WriteFile(t, "collector.yaml", fmt.Sprintf(collectorConfig, c.GRPCAddress, c.HTTPAddress, c.File))
	c.Process = Start(t, Command{Path: Part(t, "otelcol"), Args: []string{"--config", config}, Ready: Listens(c.HTTPAddress)})
	return c
}

// Item is a data point, a span or a log record.
type Item struct {
	Name                 string // the metric's or the span's
	Attributes, Resource map[string]string
	JSON                 gjson.Result // all of it, as OTLP JSON
}

// Point is one data point of a metric.
type Point struct {
	Item
	Kind, Unit string  // Kind is gauge, sum, histogram, exponentialHistogram or summary
	Value      float64 // of a gauge or a sum
	Count      int64   // of the other kinds
	Sum        float64
}

// Points returns every data point received, oldest first.
func (c *Collector) Points() (points []Point) {
	c.t.Helper()
	for _, metric := range c.items("resourceMetrics", "scopeMetrics", "metrics") {
		for _, kind := range []string{"gauge", "sum", "histogram", "exponentialHistogram", "summary"} {
			for _, point := range metric.JSON.Get(kind + ".dataPoints").Array() {
				points = append(points, Point{
					Item: Item{metric.Name, attributes(point), metric.Resource, point},
					Kind: kind, Unit: metric.JSON.Get("unit").String(),
					Value: point.Get("asDouble").Float() + point.Get("asInt").Float(),
					Count: point.Get("count").Int(), Sum: point.Get("sum").Float(),
				})
			}
		}
	}
	return points
}

// Series returns every data point of one metric, oldest first.
func (c *Collector) Series(name string) []Point {
	c.t.Helper()
	return slices.DeleteFunc(c.Points(), func(p Point) bool { return p.Name != name })
}

// Latest returns the newest data point of each of a metric's series.
func (c *Collector) Latest(name string) (latest []Point) {
	c.t.Helper()
	seen := map[string]bool{}
	for _, point := range slices.Backward(c.Series(name)) {
		if series := fmt.Sprint(point.Resource, point.Attributes); !seen[series] {
			seen[series] = true
			latest = append(latest, point)
		}
	}
	return latest
}

// Total adds up Value, Count and Sum over Latest.
func (c *Collector) Total(name string) (total Point) {
	c.t.Helper()
	for _, point := range c.Latest(name) {
		total.Value += point.Value
		total.Count += point.Count
		total.Sum += point.Sum
	}
	return total
}

// Spans returns every span received.
func (c *Collector) Spans() []Item {
	c.t.Helper()
	return c.items("resourceSpans", "scopeSpans", "spans")
}

// Logs returns every log record received. (Log is the collector's own output.)
func (c *Collector) Logs() []Item {
	c.t.Helper()
	return c.items("resourceLogs", "scopeLogs", "logRecords")
}

func (c *Collector) items(resources, scopes, leaves string) (items []Item) {
	c.t.Helper()
	for _, line := range wholeLines(c.t, c.File) {
		for _, resource := range gjson.GetBytes(line, resources).Array() {
			shared := attributes(resource.Get("resource"))
			for _, scope := range resource.Get(scopes).Array() {
				for _, leaf := range scope.Get(leaves).Array() {
					items = append(items, Item{leaf.Get("name").String(), attributes(leaf), shared, leaf})
				}
			}
		}
	}
	return items
}

func attributes(of gjson.Result) map[string]string {
	values := map[string]string{}
	for _, attribute := range of.Get("attributes").Array() {
		values[attribute.Get("key").String()] = attribute.Get("value.*").String()
	}
	return values
}
