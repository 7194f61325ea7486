package admin_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	echo4 "github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"

	"github.com/snowshed/snowshed/admin"
	"github.com/snowshed/snowshed/degrade"
)

var routers = map[string]func(mount string, h http.Handler) http.Handler{
	"ServeMux": func(mount string, h http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.Handle(mount+"/", h)
		return mux
	},
	"StripPrefix":           http.StripPrefix,
	"StripPrefix and slash": func(mount string, h http.Handler) http.Handler { return http.StripPrefix(mount+"/", h) },
	"chi": func(mount string, h http.Handler) http.Handler {
		r := chi.NewRouter()
		r.Mount(mount+"/", h)
		return r
	},
	"gin": func(mount string, h http.Handler) http.Handler {
		gin.SetMode(gin.TestMode)
		r := gin.New()
		r.Any(mount+"/*path", gin.WrapH(h))
		return r
	},
	"echo v4": func(mount string, h http.Handler) http.Handler {
		e := echo4.New()
		e.Any(mount+"/*", echo4.WrapHandler(h))
		return e
	},
	"echo v5": func(mount string, h http.Handler) http.Handler {
		e := echo5.New()
		e.Any(mount+"/*", echo5.WrapHandler(h))
		return e
	},
}

func TestItWorksUnderAnyMountPathWithAnyName(t *testing.T) {
	c := newConsole(t)
	names := []string{"status", "purge", "a/b", "b/", "x/degrade/status", "rate/product", "GET /p/{id}", "100% é?#"}
	for _, name := range names {
		c.shield.Feature(name, "")
	}
	for router, mountAt := range routers {
		for _, mount := range []string{"", "/admin", "/v1/ops/console", "/status", "/degrade", "/rate/warm"} {
			t.Run(router+" "+mount, func(t *testing.T) {
				c.t = t
				h := mountAt(mount, c.admin)
				expectText(t, send(h, "GET", mount+"/", "", "Accept: text/html"), "<!doctype html>")
				expectText(t, send(h, "GET", mount+"/status", "", bearer), `"findings"`)
				expectText(t, send(h, "GET", mount+"/status/", "", bearer), `"findings"`)
				expectText(t, send(h, "POST", mount+"/purge", `{"tags":["a"]}`, bearer), `"reach"`)
				for _, name := range append(names, "product") {
					escaped := url.PathEscape(name)
					expectSwitched(c, h, mount+"/degrade/"+escaped, name)
					expectSwitched(c, h, mount+"/degrade/"+strings.ReplaceAll(escaped, "%2F", "/"), name)
				}
				expectSwitched(c, h, mount+"/degrade/product/", "product")
			})
		}
	}
}

func expectSwitched(c *console, h http.Handler, target, name string) {
	c.t.Helper()
	w := send(h, "PUT", target, `{"mode":"on"}`, bearer)
	if overrides := c.shield.Status().Overrides; w.Code != http.StatusOK || len(overrides) != 1 || overrides[0].Target() != (admin.Target{Kind: admin.KindSwitch, Name: name}) {
		c.t.Fatalf("PUT %s: %d %s, with overrides %v", target, w.Code, w.Body, overrides)
	}
	if w := send(h, "DELETE", target, "", bearer); w.Code != http.StatusOK || len(c.shield.Status().Overrides) > 0 {
		c.t.Fatalf("DELETE %s: %d %s", target, w.Code, w.Body)
	}
}

func TestThePageNeedsNoTrailingSlash(t *testing.T) {
	c, r := newConsole(t), chi.NewRouter()
	r.Mount("/admin", c.admin)
	for _, h := range []http.Handler{r, http.StripPrefix("/admin", c.admin)} {
		expectText(t, send(h, "GET", "/admin", ""), "<!doctype html>")
	}
}

func TestABareRegistryIsListedAndSet(t *testing.T) {
	var registry degrade.Registry
	reviews, _ := registry.Add("reviews", degrade.Config{})
	h, err := admin.Switches(&registry, admin.Config{Token: token})
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		method, target, body string
		status               int
		mode                 degrade.Mode
	}{
		{"PUT", "/admin/degrade/reviews", `{"mode":"on"}`, 200, degrade.On},
		{"PUT", "/admin/degrade/reviews", `{"mode":"off","expires_in":"1m"}`, 400, degrade.On},
		{"PUT", "/admin/degrade/reviews", `{"share":7}`, 400, degrade.On},
		{"PUT", "/admin/degrade/other", `{"mode":"off"}`, 404, degrade.On},
		{"GET", "/admin/status", "", 404, degrade.On},
		{"DELETE", "/admin/degrade/reviews", "", 200, degrade.Auto},
	} {
		if w := send(h, step.method, step.target, step.body, bearer); w.Code != step.status || reviews.Setting().Mode != step.mode {
			t.Errorf("%+v: %d %s, in mode %v", step, w.Code, w.Body, reviews.Setting().Mode)
		}
	}
	expectText(t, send(h, "GET", "/degrade", "", bearer), `"name": "reviews"`)
}
