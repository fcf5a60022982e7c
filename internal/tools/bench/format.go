package bench

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"waitscope/internal/human"
)

func showNumber(value float64) string {
	if value >= 1000 || value == math.Trunc(value) {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'f', 1, 64)
}

func show[N int | int64 | float64](value *N) string {
	if value == nil {
		return human.Absent
	}
	return showNumber(float64(*value))
}

func showPercent(percent float64) string { return fmt.Sprintf("%+.0f%%", percent) }

func showList[N int | float64](values []N) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = fmt.Sprint(value)
	}
	return strings.Join(texts, ", ")
}
