package shedecho_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/snowshed/snowshed"
	shedecho "github.com/snowshed/snowshed/adapters/echov4"
)

func Example() {
	shield, err := snowshed.New(snowshed.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer shield.Close()

	product := func(echo.Context) error { return echo.ErrServiceUnavailable }
	nameAndPrice := func(c echo.Context) error { return c.String(http.StatusOK, "name and price of "+c.Param("id")) }
	policy := snowshed.Policy{TTL: time.Minute, Fallback: shedecho.Handler(nameAndPrice)}

	e := echo.New()
	e.GET("/products/:id", product, shedecho.Protect(shield, "product", policy))
	shedecho.Mount(e, "/admin", shield.Admin("a long secret"))

	w := httptest.NewRecorder()
	e.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/products/42", nil))
	fmt.Println(w.Code, w.Body)
	// Output: 200 name and price of 42
}
