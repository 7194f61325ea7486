package middleware_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/snowshed/snowshed/middleware"
	"github.com/snowshed/snowshed/quota"
)

func ExampleRateLimit() {
	limiter, err := quota.New(quota.Config{Rate: "2-M"})
	if err != nil {
		log.Fatal(err)
	}
	limit, err := middleware.RateLimit(middleware.RateLimitConfig{Limiter: limiter})
	if err != nil {
		log.Fatal(err)
	}
	search := limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "results")
	}))

	for range 3 {
		w := httptest.NewRecorder()
		search.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/search", http.NoBody))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

func ExampleClientAddress() {
	key, err := middleware.ClientAddress("10.0.0.0/8")
	if err != nil {
		log.Fatal(err)
	}
	r := httptest.NewRequest(http.MethodGet, "/", http.NoBody)
	r.RemoteAddr = "10.0.0.1:41234"
	r.Header.Set("X-Forwarded-For", "203.0.113.9, 198.51.100.7") // the client wrote the first
	fmt.Println(key(r))
	// Output: 198.51.100.7
}
