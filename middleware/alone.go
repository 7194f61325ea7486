package middleware

import (
	"time"

	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/internal/expiry"
	"github.com/snowshed/snowshed/internal/httpcache"
)

// unshareableTTL is how long requests run side by side, without waiting for each other
// or for Redis, after an answer that could not be shared. Each such answer renews it,
// and one that can be stored ends it.
const unshareableTTL = time.Minute

// unshareable is the local entry that stands for such an answer.
type unshareable struct{ reason Reason }

func (*unshareable) Size() int              { return 8 }
func (*unshareable) Append(b []byte) []byte { return b }
func (*unshareable) Negative() bool         { return true }

var identifiedCaller = unshareable{reason: ReasonIdentified}

// markKey is where this caller's unshareable answers are noted. Identified callers
// have a place of their own, so that they never displace what anonymous ones share.
func (m *miss) markKey() cache.Key {
	key := m.current()
	if m.identified {
		key.Name += separator + "identified"
	}
	return key
}

func (m *miss) markFreshness() cache.Freshness {
	mark := m.cache.store.Local([]byte(m.markKey().Name))
	return m.cache.store.Check(mark, m.cache.store.NowFor(mark), 0)
}

func (m *miss) markUnshareable(f *cache.Fill, why Reason) {
	if m.unshared == nil || m.markFreshness() != cache.Fresh {
		mark(f, m.markKey(), why)
	}
}

func mark(f *cache.Fill, key cache.Key, why Reason) {
	f.StoreLocal(f.NewEntry(key, &unshareable{reason: why}, expiry.Lifetime{Fresh: unshareableTTL}, nil))
}

// lookForMark finds what [visit.lookUp] can't: the note for identified callers.
func (m *miss) lookForMark() {
	if m.identified && m.unshared == nil && m.freshness > cache.Stale && m.markFreshness() <= cache.Aging {
		m.unshared = &identifiedCaller
	}
}

// mustAskAlone reports whether waiting for another request's answer would be in vain.
func (m *miss) mustAskAlone() bool {
	return m.freshness > cache.Stale &&
		(m.unshared != nil || m.freshness != cache.Gone && responseOf(m.entry).alwaysAsk || m.forbidsStoring())
}

// forbidsStoring follows RFC 9111, 5.2.1.5. No other request directive is honoured, so
// that clients can't force misses.
func (m *miss) forbidsStoring() bool {
	lines := m.r.Header["Cache-Control"]
	return len(lines) > 0 && httpcache.HasMember(lines, "no-store")
}

func (m *miss) askAlone() {
	key := m.current()
	if m.unshared == nil {
		f := m.cache.store.Solo(key)
		m.recheck() // a 304 must not confirm what was purged just before the fill began
		m.fill(f, fillAlone)
		return
	}
	if m.observeUncached(key.Name) && m.HotHandler != nil {
		m.fallBack(&setback{reason: ReasonHotKey, fallback: m.HotHandler})
		return
	}
	m.fill(m.cache.store.Solo(key), passAlone)
}
