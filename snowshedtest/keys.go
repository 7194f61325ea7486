package snowshedtest

import (
	"iter"
	"math/rand/v2"
)

// zipfExponent is typical of the pages of a web site.
const zipfExponent = 1.1

// Sequential yields the keys from 0 to n-1, once each.
func Sequential(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for key := 0; key < n && yield(key); key++ {
		}
	}
}

// Uniform yields keys from 0 to n-1 without end, all equally likely. The seed fixes their order.
func Uniform(n int, seed uint64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for random := seeded(seed); n > 0 && yield(random.IntN(n)); {
		}
	}
}

// Zipf is like [Uniform], but a few keys get most of the requests: the chance of key k falls as (k+1)^-1.1.
func Zipf(n int, seed uint64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for keys := rand.NewZipf(seeded(seed), zipfExponent, 1, uint64(n-1)); n > 0 && yield(int(keys.Uint64())); {
		}
	}
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1)) }
