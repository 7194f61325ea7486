package main

import (
	"net/http"

	"github.com/go-chi/chi/v5"
	echo4 "github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"

	"github.com/snowshed/snowshed"
	shedchi "github.com/snowshed/snowshed/adapters/chi"
	shedecho4 "github.com/snowshed/snowshed/adapters/echov4"
	shedecho5 "github.com/snowshed/snowshed/adapters/echov5"
	shedgin "github.com/snowshed/snowshed/adapters/gin"
)

// A mount protects a handler on one router, or on none.
type mount struct {
	name    string
	protect func(http.Handler, *snowshed.Shield, snowshed.Policy) http.Handler
}

var (
	plainHandler = mount{"snowshed", func(h http.Handler, s *snowshed.Shield, p snowshed.Policy) http.Handler {
		return s.Protect("product", p)(h)
	}}

	serveMux = mount{"snowshed+ServeMux", func(h http.Handler, s *snowshed.Shield, p snowshed.Policy) http.Handler {
		mux := http.NewServeMux()
		mux.Handle(pagePrefix+"{id}", s.Protect("product", p)(h))
		return mux
	}}

	chiRouter = mount{"snowshed+chi", func(h http.Handler, s *snowshed.Shield, p snowshed.Policy) http.Handler {
		router := chi.NewRouter()
		router.With(shedchi.Protect(s, "product", p)).Handle(pagePrefix+"{id}", h)
		return router
	}}

	ginRouter = mount{"snowshed+gin", func(h http.Handler, s *snowshed.Shield, p snowshed.Policy) http.Handler {
		return onGin(h, shedgin.Protect(s, "product", p))
	}}

	echo4Router = mount{"snowshed+echo4", func(h http.Handler, s *snowshed.Shield, p snowshed.Policy) http.Handler {
		router := echo4.New()
		router.GET(pagePrefix+":id", echo4.WrapHandler(h), shedecho4.Protect(s, "product", p))
		return router
	}}

	echo5Router = mount{"snowshed+echo5", func(h http.Handler, s *snowshed.Shield, p snowshed.Policy) http.Handler {
		router := echo5.New()
		router.GET(pagePrefix+":id", echo5.WrapHandler(h), shedecho5.Protect(s, "product", p))
		return router
	}}
)

// adapterRows set a hit of the full stack on each router against the same with no router.
func adapterRows() []row {
	return each("adapters", func(s *scene, goroutines int) {
		t := newTraffic(typical, manyClients)
		s.compare(contest{
			goroutines: goroutines,
			ours:       s.mounted(t, t.hitting, fullStack, serveMux, chiRouter, ginRouter, echo4Router, echo5Router),
			peers:      s.mounted(t, t.hitting, fullStack, plainHandler),
		})
	}, 2)
}
