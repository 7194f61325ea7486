package middleware

import (
	"errors"
	"net/http"

	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/internal/httpcache"
)

// This file is the whole way of a request through the cache: bypass, key, look up,
// classify, lead or join, fall back, deliver.

// maxRounds bounds how many fills a request waits for before it asks alone. A second
// round regroups waiters by variant, or follows a purge.
const maxRounds = 3

type cachedHandler struct {
	route *route
	next  http.Handler
}

// A visit is one request to a cached route. On a hit it never leaves the stack.
type visit struct {
	*route
	next  http.Handler
	w     http.ResponseWriter
	r     *http.Request
	scope *scope
	now   cache.Instant

	traits httpcache.Traits
	// identified means that only public entries are for this caller.
	identified bool
	// user is the caller whose own entries the key names, if any.
	user string
	// vary names the fields that select among the key's entries, and variant is the
	// digest of this request's values for them.
	vary    []string
	variant digest

	// entry is the best that has been found, and freshness what it is good for.
	entry     *cache.Entry
	freshness cache.Freshness
	// unshared is set when this caller's answer is known to be unfit for sharing.
	unshared *unshareable
}

func (h *cachedHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v := visit{route: h.route, next: h.next, w: w, r: r, scope: scopeOf(r.Context()), freshness: cache.Gone}
	if why := v.inspect(); why != NoReason {
		h.bypass(w, r, why)
		return
	}
	var buffer [keyBuffer]byte
	name := v.appendKey(buffer[:0])
	if v.scope.enclosing.fills(name) {
		h.next.ServeHTTP(w, r)
		return
	}
	v.lookUp(name)
	if v.traits&httpcache.Precondition != 0 && (v.freshness > cache.Stale || !responseOf(v.entry).madeETag) {
		h.bypass(w, r, ReasonPrecondition)
		return
	}
	if v.freshness <= cache.Stale && v.scope.replay == nil && v.serveCopy(name, FromLocal) {
		return
	}
	m := &miss{visit: v, base: v.key(name)}
	m.resolve()
}

// lookUp consults the local tier.
func (v *visit) lookUp(name []byte) {
	if v.consider(v.cache.store.Local(name)) {
		v.consider(v.cache.store.Local(appendVariant(name, &v.variant)))
	}
}

// consider classifies an entry, wherever it comes from. This is the one place that
// decides whether a stored response is for this caller. It reports whether the entry
// points on to a variant.
func (v *visit) consider(e *cache.Entry) (varies bool) {
	if e == nil {
		return false
	}
	v.now = v.cache.store.NowFor(e)
	freshness := v.cache.store.Check(e, v.now, v.MaxOffline)
	if freshness == cache.Gone {
		return false
	}
	switch value := e.Value().(type) {
	case *variants:
		v.selectVariant(value.vary)
		return true
	case *unshareable:
		if freshness <= cache.Aging {
			// It has replaced whatever entry was found before.
			v.unshared, v.entry, v.freshness = value, nil, cache.Gone
		}
	case *response:
		v.selectVariant(value.vary)
		switch {
		case value.variant != v.variant:
			return true
		case v.identified && !value.public:
			v.unshared = &identifiedCaller
		default:
			v.entry, v.freshness = e, freshness
		}
	}
	return false
}

// serveCopy delivers the usable entry that was found, and starts its refresh if that
// is due. It returns false if the refresh has to run on this request instead.
func (v *visit) serveCopy(name []byte, source Source) bool {
	if v.freshness != cache.Fresh && v.wantsRefresh() && !v.refreshInBackground(name) && v.freshness == cache.Stale {
		return false
	}
	if v.freshness == cache.Stale {
		v.deliverEntry(FromStale, ReasonRefreshing, "")
	} else {
		v.deliverEntry(source, NoReason, "")
	}
	return true
}

// A miss is a visit that the local tier could not settle.
type miss struct {
	visit
	// base is the key before any variant.
	base cache.Key
}

func (m *miss) resolve() {
	if m.scope.replay != nil && m.serveReplay() {
		return
	}
	m.noteServer()
	m.lookForMark()
	if m.freshness > cache.Stale && !m.mustAskAlone() {
		m.load()
		if m.freshness <= cache.Stale && m.scope.replay == nil && m.serveCopy([]byte(m.base.Name), FromRedis) {
			return
		}
	}
	for round := 0; round < maxRounds && !m.mustAskAlone(); round++ {
		if answered := m.leadOrJoin(); answered {
			return
		}
		m.lookForMark()
	}
	m.askAlone()
}

// leadOrJoin returns false if the request must go round again.
func (m *miss) leadOrJoin() (answered bool) {
	if m.freshness <= cache.Aging {
		m.deliverEntry(FromLocal, NoReason, "")
		return true
	}
	f, leads := m.cache.store.Join(m.current(), m.Timeout)
	if leads {
		return m.lead(f)
	}
	return m.wait(f)
}

// load consults the tiers behind the local one.
func (m *miss) load() {
	if m.consider(m.cache.store.Load(m.r.Context(), m.current(), decodeValue)) {
		m.consider(m.cache.store.Load(m.r.Context(), m.current(), decodeValue))
	}
}

// lead fills the key, unless a second look finds that another leader, here or on
// another instance, has just done so.
func (m *miss) lead(f *cache.Fill) (answered bool) {
	m.lookAgain()
	if m.settled(f) {
		f.Finish(nil, nil)
		return false
	}
	theirs, err := f.Claim(m.r.Context(), decodeValue, m.freshness != cache.Stale)
	if errors.Is(err, cache.ErrClaimed) {
		f.Finish(nil, nil)
		return m.serveMeanwhile()
	}
	if err != nil {
		late := &setback{reason: ReasonDeadline}
		f.Finish(nil, late)
		m.fallBack(late)
		return true
	}
	m.consider(theirs)
	if !m.settled(f) {
		m.fill(f, fillShared)
		return true
	}
	f.Finish(theirs, nil)
	if m.freshness > cache.Aging {
		m.load() // theirs was an index of variants
	}
	return m.freshness <= cache.Stale && m.scope.replay == nil && m.serveCopy([]byte(m.base.Name), FromRedis)
}

// settled reports whether what has been found makes f needless, or the wrong fill.
func (m *miss) settled(f *cache.Fill) bool {
	return m.freshness <= cache.Aging || m.unshared != nil || m.current() != f.Key()
}

// wait takes another request's result, under the same rules as a hit. It returns false
// if that result is not for this request.
func (m *miss) wait(f *cache.Fill) (answered bool) {
	if m.freshness == cache.Stale {
		return m.serveMeanwhile()
	}
	e, err := f.Wait(m.r.Context())
	if err != nil {
		m.fallBack(asSetback(err))
		return true
	}
	fwd := m.forward()
	m.lookAgain()
	m.consider(e)
	if m.freshness > cache.Stale || m.freshness == cache.Stale && m.entry != e {
		return false
	}
	m.deliverEntry(FromFill, NoReason, fwd)
	return true
}

// serveMeanwhile delivers the stale copy while another request refreshes it, unless it has
// just been purged or has lapsed.
func (m *miss) serveMeanwhile() (answered bool) {
	m.recheck()
	if m.freshness != cache.Stale {
		return false
	}
	m.deliverEntry(FromStale, ReasonRefreshing, "")
	return true
}

func (m *miss) lookAgain() {
	m.recheck()
	m.lookUp([]byte(m.base.Name))
}

// recheck brings the freshness of the entry in hand up to date with time and purges.
func (m *miss) recheck() {
	if m.entry != nil {
		m.now = m.cache.store.Now()
		m.freshness = m.cache.store.Check(m.entry, m.now, m.MaxOffline)
	}
}

// fallBack walks the ladder: a copy of any age that may still serve, then the fallback
// handler, then a 503.
func (m *miss) fallBack(s *setback) {
	m.lookAgain()
	switch {
	case m.freshness <= cache.Aging && m.scope.replay == nil:
		m.deliverEntry(FromLocal, NoReason, "")
	case m.freshness <= cache.Lapsed:
		m.deliverEntry(FromStale, s.reason, "")
	default:
		m.standIn(s)
	}
}

func (m *miss) standIn(s *setback) {
	x := new(exchange)
	m.open(x, m.w, m.r)
	x.fallback, x.retryAfter = s.fallback, s.retryAfter
	if g, ok := m.next.(*gate); ok && s.fallback == nil && g.fallback != nil {
		// The leader never reached the Degrade piece, or did not live to tell.
		x.fallback = g.fallback()
	}
	x.conclude(s.reason)
}
