package shedgin_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/snowshed/snowshed"
	shedgin "github.com/snowshed/snowshed/adapters/gin"
)

func Example() {
	shield, err := snowshed.New(snowshed.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer shield.Close()

	product := func(c *gin.Context) { _ = c.Error(errors.New("the database is away")) }
	nameAndPrice := func(c *gin.Context) { c.String(http.StatusOK, "name and price of %s", c.Param("id")) }
	policy := snowshed.Policy{TTL: time.Minute, Fallback: shedgin.Handler(nameAndPrice)}

	gin.SetMode(gin.ReleaseMode)
	e := gin.New()
	e.GET("/products/:id", shedgin.Protect(shield, "product", policy), product)
	shedgin.Mount(e, "/admin", shield.Admin("a long secret"))

	w := httptest.NewRecorder()
	e.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/products/42", nil))
	fmt.Println(w.Code, w.Body)
	// Output: 200 name and price of 42
}
