package middleware

import "slices"

// few is a list that holds its first element without allocating. It must not be
// copied once it has one.
type few[T any] struct {
	all   []T
	first [1]T
}

func (f *few[T]) add(element T) {
	if f.all == nil {
		f.all = f.first[:0]
	}
	f.all = append(f.all, element)
}

func contains[T comparable](f *few[T], element T) bool { return slices.Contains(f.all, element) }
