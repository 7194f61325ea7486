package middleware

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/internal/expiry"
	"github.com/snowshed/snowshed/internal/httpcache"
)

// maxVariants bounds the variants of one key that an instance keeps. Past it the oldest
// gives way, and Redis gets no more.
const maxVariants = 64

// A digest stands for request values, which may be secrets.
type digest [16]byte

func digestOf(b []byte) digest {
	sum := sha256.Sum256(b)
	return digest(sum[:len(digest{})])
}

// variants is the entry at the key of a response with Vary. It names the request fields
// that lead on to the responses themselves.
type variants struct {
	vary     []string
	negative bool

	mu sync.Mutex
	// stored lists the variants that this instance has filled, oldest first.
	stored []digest
}

func (index *variants) Negative() bool { return index.negative }

func (index *variants) Size() int {
	index.mu.Lock()
	defer index.mu.Unlock()
	return 64 + 48*len(index.vary) + len(digest{})*cap(index.stored)
}

// add notes a variant, and returns one that has to go to make room for it.
func (index *variants) add(variant digest) (oldest digest, full bool) {
	index.mu.Lock()
	defer index.mu.Unlock()
	if slices.Contains(index.stored, variant) {
		return oldest, false
	}
	if full = len(index.stored) == maxVariants; full {
		oldest, index.stored = index.stored[0], slices.Delete(index.stored, 0, 1)
	}
	index.stored = append(index.stored, variant)
	return oldest, full
}

// selectVariant works out which variant the request is, among responses that vary so.
func (v *visit) selectVariant(vary []string) {
	if len(vary)+len(v.vary) > 0 && !slices.Equal(vary, v.vary) {
		v.vary, v.variant = vary, digest{}
		if len(vary) > 0 {
			var buffer [keyBuffer]byte
			v.variant = digestOf(v.appendFields(buffer[:0], vary))
		}
	}
}

// appendFields appends the request's values for some fields, each behind its length.
func (v *visit) appendFields(b []byte, names []string) []byte {
	for _, name := range names {
		lines := v.r.Header[name]
		if name == "Cookie" {
			lines = v.keptCookies(lines)
		}
		b = appendBool(append(append(b, name...), separator...), len(lines) > 0)
		start := len(b)
		b = httpcache.AppendSelector(append(b, 0, 0, 0, 0), name, lines)
		binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start))
	}
	return b
}

func appendVariant(name []byte, variant *digest) []byte {
	return append(append(name, separator+"variant"...), variant[:]...)
}

// current returns the key of this request's variant, as far as that is known.
func (m *miss) current() cache.Key { return m.variantKey(m.vary, &m.variant) }

func (m *miss) variantKey(vary []string, variant *digest) cache.Key {
	key := m.base
	if len(vary) > 0 {
		key.Name = string(appendVariant([]byte(key.Name), variant))
	}
	return key
}

func (fl *filler) newEntry(c *candidate, body []byte) *cache.Entry {
	resp := c.stored(body, !fl.NoGzip)
	resp.perUser = fl.user != ""
	if len(c.vary) > 0 {
		resp.variant = digestOf(fl.appendFields(nil, c.vary))
	}
	return fl.f.NewEntry(fl.variantKey(c.vary, &resp.variant), resp, c.lifetime, c.tags)
}

// store puts a response in the cache, behind an index if it varies.
func (fl *filler) store(e *cache.Entry) {
	resp := responseOf(e)
	if len(resp.vary) == 0 {
		fl.f.Store(e)
		return
	}
	index, lifetime := fl.indexFor(resp)
	store := fl.f.Store
	if oldest, full := index.add(resp.variant); full {
		fl.cache.store.Evict(fl.variantKey(resp.vary, &oldest).Name)
		store = fl.f.StoreLocal
	}
	lifetime.Fresh = max(lifetime.Fresh, e.Remaining(fl.cache.store.Now()))
	store(e)
	store(fl.f.NewEntry(fl.base, index, lifetime, nil))
}

// indexFor returns the index that resp belongs in, and what is left of its lifetime.
func (fl *filler) indexFor(resp *response) (*variants, expiry.Lifetime) {
	if e := fl.cache.store.Local([]byte(fl.base.Name)); e != nil {
		if index, ok := e.Value().(*variants); ok && slices.Equal(index.vary, resp.vary) && (resp.Negative() || !index.negative) {
			return index, expiry.Lifetime{Fresh: e.Remaining(fl.cache.store.Now())}
		}
	}
	return &variants{vary: resp.vary, negative: resp.Negative()}, expiry.Lifetime{}
}
