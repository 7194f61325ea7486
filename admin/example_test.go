package admin_test

import (
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/snowshed/snowshed"
	"github.com/snowshed/snowshed/admin"
)

func ExampleNew() {
	shield, err := snowshed.New(snowshed.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Fatal(err)
	}
	defer shield.Close()
	shield.Feature("reviews", "")

	console, err := admin.New(shield, admin.Config{Token: "a long random token"})
	if err != nil {
		panic(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/admin/", console)

	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPut, "/admin/degrade/reviews", strings.NewReader(`{"mode":"on"}`))
	r.Header.Set("Authorization", "Bearer a long random token")
	mux.ServeHTTP(w, r)
	fmt.Println(w.Code, shield.Status().Findings()[0].Problem)
	// Output: 200 Switch "reviews" degrades 100% of clients.
}
