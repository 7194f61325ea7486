// Package snowshed keeps a database alive, and a site answering, when many cached
// entries expire together, when Redis dies, or when a service starts cold.
//
// A [Shield] stacks the pieces of package middleware for each route:
//
//	client rate limit → cache → degrade → breaker → origin budget → deadline → handler
//
// Hits never touch the breaker or the budget. When the handler can't or mustn't run, a
// request gets a stale copy, or else the route's fallback, or else a 503 with Retry-After.
//
// [Shield.Protect] suits net/http and chi as it is. For gin and echo, see the adapters.
package snowshed
