package main

import (
	"net/http"

	"github.com/go-chi/chi/v5"
)

type piece = func(http.Handler) http.Handler

// A mount puts a handler behind a piece, on one router.
type mount struct {
	name string
	over func(h http.Handler, p piece) http.Handler
}

var (
	plainHandler = mount{"snowshed", func(h http.Handler, p piece) http.Handler { return p(h) }}

	serveMux = mount{"ServeMux", func(h http.Handler, p piece) http.Handler {
		mux := http.NewServeMux()
		mux.Handle(pagePrefix+"{id}", p(h))
		return mux
	}}

	chiRouter = mount{"chi", func(h http.Handler, p piece) http.Handler {
		router := chi.NewRouter()
		router.With(p).Handle(pagePrefix+"{id}", h)
		return router
	}}
)

// adapterRows set a hit of the full stack on each router against the same with no router.
func adapterRows() (rows []row) {
	for _, m := range []mount{serveMux, chiRouter} {
		rows = append(rows, each("adapter/"+m.name, func(s *scene, goroutines int) {
			t := newTraffic(typical, manyClients)
			s.compare(contest{
				goroutines: goroutines,
				ours:       s.mounted(t, t.hitting, fullStack, m), peers: s.mounted(t, t.hitting, fullStack, plainHandler),
			})
		}, 2)...)
	}
	return rows
}
