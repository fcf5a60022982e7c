// Package traces reads public traces of LLM traffic.
package traces

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// Arrival is one line of a trace.
type Arrival struct {
	Ms     float64 `json:"timestamp"`
	Input  float64 `json:"input_length"`
	Output float64 `json:"output_length"`
	// Blocks has an id for each 512 tokens of the prompt; equal ids are equal text. Most traces have none.
	Blocks []uint64 `json:"hash_ids"`
}

// Read reads Mooncake's JSON Lines or Azure's CSV.
func Read(path string) (trace []Arrival, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if filepath.Ext(path) == ".csv" {
		return parseAzure(text)
	}
	for line := range bytes.Lines(text) {
		var a Arrival
		if err := json.Unmarshal(line, &a); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		trace = append(trace, a)
	}
	return trace, nil
}

func parseAzure(text []byte) (trace []Arrival, err error) {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.FieldsPerRecord = 3
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, err
	}
	for _, row := range rows[min(1, len(rows)):] {
		at, timeErr := time.Parse(time.DateTime, row[0])
		input, inputErr := strconv.ParseFloat(row[1], 64)
		output, outputErr := strconv.ParseFloat(row[2], 64)
		if timeErr != nil || inputErr != nil || outputErr != nil {
			return nil, fmt.Errorf("%q is not a time and two counts of tokens", row)
		}
		trace = append(trace, Arrival{Ms: float64(at.UnixMicro()) / 1000, Input: input, Output: output})
	}
	return trace, nil
}
