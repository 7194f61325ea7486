// Package breaker stops calls to an origin that is failing, and finds out when
// it is back.
//
// A [Breaker] opens on a run of failures or on a high failure rate, refuses
// calls for a while, and then lets a probe through. Wrap a function with
// [Breaker.Do], or take a [Permit] from [Breaker.Allow] and report how it went.
//
// Behind a cache a breaker sees only misses, so one broken page can be all that
// it sees. Calls therefore name a subject, usually the URL path. When one
// subject opened the breaker, calls for the others still go through: a success
// closes it, and a failure shows that the origin itself is down. A subject that
// goes on failing after that is refused on its own.
package breaker
