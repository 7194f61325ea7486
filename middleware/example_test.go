package middleware_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/snowshed/snowshed/breaker"
	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/degrade"
	"github.com/snowshed/snowshed/middleware"
)

func ExampleCache_Route() {
	store, err := cache.New(cache.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	responses, _ := middleware.NewCache(middleware.CacheConfig{Store: store})
	cached, _ := responses.Route(middleware.RouteConfig{Name: "home", TTL: time.Minute})
	home := cached(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))

	for range 2 {
		w := httptest.NewRecorder()
		home.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Header().Get("Cache-Status"))
	}
	// Output:
	// snowshed; fwd=uri-miss; stored
	// snowshed; hit; detail=local
}

func ExampleDegrade() {
	var switches degrade.Registry
	product, _ := switches.Add("product", degrade.Config{
		Fallback: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "name and price") }),
	})
	degraded, _ := middleware.Degrade(middleware.DegradeConfig{Switch: product})
	database, _ := breaker.New(breaker.Config{})
	page := degraded(middleware.Breaker(database)(http.NotFoundHandler()))

	_ = database.Hold(breaker.Open)
	w := httptest.NewRecorder()
	page.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/products/42", nil))
	fmt.Println(w.Body, "because", w.Header().Get(middleware.FallbackHeader))
	// Output: name and price because breaker-open
}

func ExampleTrack() {
	accessLog := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, outcome := middleware.Track(r.Context())
			if next.ServeHTTP(w, r.WithContext(ctx)); !middleware.IsReplay(ctx) {
				fmt.Println(r.URL, outcome.Source, outcome.Reason)
			}
		})
	}
	database, _ := breaker.New(breaker.Config{})
	_ = database.Hold(breaker.Open)
	accessLog(middleware.Breaker(database)(http.NotFoundHandler())).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/a", nil))
	// Output: /a refused breaker-open
}
