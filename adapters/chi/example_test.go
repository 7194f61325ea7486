package shedchi_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/snowshed/snowshed"
	shedchi "github.com/snowshed/snowshed/adapters/chi"
)

func Example() {
	shield, err := snowshed.New(snowshed.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer shield.Close()

	product := func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the database is away", http.StatusInternalServerError)
	}
	nameAndPrice := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "name and price of ", chi.URLParam(r, "id"))
	}

	r := chi.NewRouter()
	r.Route("/products", func(r chi.Router) {
		r.Use(shedchi.Protect(shield, "product", snowshed.Policy{TTL: time.Minute, Fallback: http.HandlerFunc(nameAndPrice)}))
		r.Get("/{id}", product)
	})
	r.Mount("/admin", shield.Admin("a long secret"))

	w := httptest.NewRecorder()
	r.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/products/42", nil))
	fmt.Println(w.Code, w.Body)
	// Output: 200 name and price of 42
}
