// Package known holds a value that may be unknown, without the allocation that a pointer costs.
package known

import "time"

// Value is a T or unknown. The zero Value is unknown.
type Value[T any] struct {
	V  T
	OK bool
}

// Duration is a length of time that may be unknown.
type Duration = Value[time.Duration]

// Of returns v as a known value.
func Of[T any](v T) Value[T] { return Value[T]{V: v, OK: true} }

// From returns what p points to, which is unknown if p is nil.
func From[T any](p *T) Value[T] {
	if p == nil {
		return Value[T]{}
	}
	return Of(*p)
}

// Or returns v if it is known, and otherwise other.
func (v Value[T]) Or(other Value[T]) Value[T] {
	if v.OK {
		return v
	}
	return other
}

// Pointer returns nil if v is unknown.
func (v Value[T]) Pointer() *T {
	if !v.OK {
		return nil
	}
	return new(v.V)
}
