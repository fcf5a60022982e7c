package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// piece is a token that stands for text. Of two joins that are possible, the higher score comes first.
type piece struct {
	text  string
	score float32
}

// The numbers of the fields in a SentencePiece model.
const (
	fieldPieces = 1
	fieldText   = 1
	fieldScore  = 2
	fieldKind   = 3
)

// readPieces returns the ordinary pieces of a SentencePiece model, or for no path the built-in words.
func readPieces(path string) (pieces []piece, err error) {
	if path == "" {
		for word := range strings.FieldsSeq(words) {
			pieces = append(pieces, piece{text: "▁" + word})
		}
		return pieces, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for _, message := range fieldsOf(content)[fieldPieces] {
		fields := fieldsOf(message)
		text, score, kind := fields[fieldText], fields[fieldScore], fields[fieldKind]
		if text != nil && score != nil && (kind == nil || int32(kind[0][0]) == kindNormal) {
			pieces = append(pieces, piece{string(text[0]), math.Float32frombits(binary.LittleEndian.Uint32(score[0]))})
		}
	}
	if pieces == nil {
		return nil, fmt.Errorf("%s is not a SentencePiece model", path)
	}
	return pieces, nil
}

// fieldsOf returns the values in a Protocol Buffers message by their field, or nil if it is broken.
func fieldsOf(message []byte) map[protowire.Number][][]byte {
	fields := map[protowire.Number][][]byte{}
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		value := message[protowire.SizeTag(number):size]
		if kind == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		fields[number], message = append(fields[number], value), message[size:]
	}
	return fields
}
