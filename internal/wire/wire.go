// Package wire reads and writes the length-prefixed fields of stored entries.
package wire

import (
	"encoding/binary"
	"unsafe"
)

// AppendString appends s behind its length.
func AppendString[S string | []byte](b []byte, s S) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// AppendStrings appends a list behind its count.
func AppendStrings(b []byte, list []string) []byte {
	b = binary.AppendUvarint(b, uint64(len(list)))
	for _, s := range list {
		b = AppendString(b, s)
	}
	return b
}

// A Reader consumes fields. After a malformed one it yields zero values, so a
// decoder checks only once, with Done.
type Reader struct {
	rest   []byte
	broken bool
}

// NewReader returns a Reader of b, which must never change: what is read points into it.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Uint reads an unsigned varint.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.rest, r.broken = nil, true
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Count reads a length. It is never more than the bytes that remain, so bad
// input cannot cause a large allocation.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.rest, r.broken = nil, true
		return 0
	}
	return int(n)
}

// Bytes reads what AppendString wrote, without copying it.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Text reads what AppendString wrote.
func (r *Reader) Text() string {
	b := r.Bytes()
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// Strings reads what AppendStrings wrote.
func (r *Reader) Strings() []string {
	n := r.Count()
	if n == 0 {
		return nil
	}
	list := make([]string, n)
	for i := range list {
		list[i] = r.Text()
	}
	return list
}

// Rest consumes and returns all that remains.
func (r *Reader) Rest() []byte {
	rest := r.rest
	r.rest = nil
	return rest
}

// Done reports whether every field was well formed and none remains.
func (r *Reader) Done() bool { return !r.broken && len(r.rest) == 0 }
