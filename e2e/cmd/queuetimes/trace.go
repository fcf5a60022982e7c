package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// arrival is one line of a trace.
type arrival struct {
	Ms     float64 `json:"timestamp"`
	Input  float64 `json:"input_length"`
	Output float64 `json:"output_length"`
	// Blocks has an id for each part of the prompt; equal ids are equal text. Most traces have none.
	Blocks []uint64 `json:"hash_ids"`
}

// readTrace reads Mooncake's JSON Lines or Azure's CSV. With no folder it makes up a trace from the name.
func readTrace(folder, name string) (trace []arrival, err error) {
	if folder == "" {
		return syntheticTrace(uint64(crc32.ChecksumIEEE([]byte(name)))), nil
	}
	text, err := os.ReadFile(filepath.Join(folder, name))
	if err != nil {
		return nil, err
	}
	if filepath.Ext(name) == ".csv" {
		return parseAzure(text)
	}
	for line := range bytes.Lines(text) {
		var a arrival
		if err := json.Unmarshal(line, &a); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		trace = append(trace, a)
	}
	return trace, nil
}

func parseAzure(text []byte) (trace []arrival, err error) {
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
		trace = append(trace, arrival{Ms: float64(at.UnixMicro()) / 1000, Input: input, Output: output})
	}
	return trace, nil
}

// syntheticTrace has Poisson arrivals and log-normal sizes.
func syntheticTrace(seed uint64) []arrival {
	random := rand.New(rand.NewPCG(seed, 2))
	trace, ms := make([]arrival, 6000), 0.0
	for i := range trace {
		ms += random.ExpFloat64() * 100
		trace[i] = arrival{Ms: ms, Input: math.Exp(0.7 * random.NormFloat64()), Output: math.Exp(0.6 * random.NormFloat64())}
	}
	return trace
}
