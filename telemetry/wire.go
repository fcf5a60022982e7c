package telemetry

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"google.golang.org/protobuf/encoding/protowire"
)

// The numbers of the fields in OTLP's KeyValue, AnyValue and ArrayValue.
const (
	fieldKey, fieldValue                                      = 1, 2
	fieldString, fieldBool, fieldInt, fieldDouble, fieldArray = 1, 2, 3, 4, 5
	fieldElement                                              = 1
)

// wire is a protobuf message being written. The generated types would take three allocations for
// each attribute, and a whole batch of them would be encoded in one go.
type wire []byte

func (w *wire) varint(field protowire.Number, value uint64) {
	*w = protowire.AppendVarint(protowire.AppendTag(*w, field, protowire.VarintType), value)
}

func (w *wire) fixed32(field protowire.Number, value uint32) {
	*w = protowire.AppendFixed32(protowire.AppendTag(*w, field, protowire.Fixed32Type), value)
}

func (w *wire) fixed64(field protowire.Number, value uint64) {
	*w = protowire.AppendFixed64(protowire.AppendTag(*w, field, protowire.Fixed64Type), value)
}

func (w *wire) time(field protowire.Number, at time.Time) {
	w.fixed64(field, uint64(max(0, at.UnixNano())))
}

func (w *wire) bytes(field protowire.Number, value []byte) {
	*w = protowire.AppendBytes(protowire.AppendTag(*w, field, protowire.BytesType), value)
}

// text mends what is not UTF-8, for which a collector would refuse the whole message.
func (w *wire) text(field protowire.Number, value string) {
	*w = protowire.AppendString(protowire.AppendTag(*w, field, protowire.BytesType), strings.ToValidUTF8(value, "\ufffd"))
}

// open begins a nested message, with one byte for its length. Its result is for close.
func (w *wire) open(field protowire.Number) (start int) {
	*w = append(protowire.AppendTag(*w, field, protowire.BytesType), 0)
	return len(*w)
}

func (w *wire) close(start int) {
	size := uint64(len(*w) - start)
	if protowire.SizeVarint(size) == 1 {
		(*w)[start-1] = byte(size)
		return
	}
	var length [binary.MaxVarintLen64]byte
	*w = slices.Replace(*w, start-1, start, protowire.AppendVarint(length[:0], size)...)
}

// attribute cuts text to maxLength characters, unless that is negative.
func (w *wire) attribute(field protowire.Number, pair attribute.KeyValue, maxLength int) {
	whole := w.open(field)
	w.text(fieldKey, string(pair.Key))
	value := w.open(fieldValue)
	switch pair.Value.Type() {
	case attribute.BOOL:
		w.varint(fieldBool, protowire.EncodeBool(pair.Value.AsBool()))
	case attribute.INT64:
		w.varint(fieldInt, uint64(pair.Value.AsInt64()))
	case attribute.FLOAT64:
		w.fixed64(fieldDouble, math.Float64bits(pair.Value.AsFloat64()))
	case attribute.STRINGSLICE:
		array := w.open(fieldArray)
		for _, text := range pair.Value.AsStringSlice() {
			element := w.open(fieldElement)
			w.text(fieldString, cut(text, maxLength))
			w.close(element)
		}
		w.close(array)
	default:
		w.text(fieldString, cut(pair.Value.AsString(), maxLength))
	}
	w.close(value)
	w.close(whole)
}

func cut(text string, maxLength int) string {
	if maxLength < 0 || len(text) <= maxLength {
		return text
	}
	characters := []rune(text)
	return string(characters[:min(maxLength, len(characters))])
}
