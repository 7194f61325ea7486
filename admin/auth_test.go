package admin_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/snowshed/snowshed/admin"
	"github.com/snowshed/snowshed/degrade"
)

func TestAConsoleThatNobodyGuardsIsNotBuilt(t *testing.T) {
	c := newConsole(t)
	for _, token := range []string{"", " ", "from-a-file\n"} {
		if _, err := admin.New(c.shield, admin.Config{Token: token}); err == nil {
			t.Errorf("New took the token %q", token)
		}
		if _, err := admin.Switches(new(degrade.Registry), admin.Config{Token: token}); err == nil {
			t.Errorf("Switches took the token %q", token)
		}
	}
	defer func() {
		if err, _ := recover().(error); err == nil || !strings.Contains(err.Error(), "Token") {
			t.Errorf("Admin panicked with %v", err)
		}
	}()
	c.shield.Admin("")
}

func TestOnlyTheTokenAdmits(t *testing.T) {
	c := newConsole(t)
	for _, credentials := range []string{"", "Bearer", "Bearer wrong", "Bearer " + token + "x", "Bearer " + token[:5], "Basic " + token, token} {
		for _, request := range []string{
			"GET /status", "HEAD /status", "GET /status?token=" + token, "GET /audit", "GET /forecast", "GET /warm", "GET /degrade", "GET /explain?url=/",
			"PUT /degrade/product", "PUT /degrade/unknown", "DELETE /breaker/product", "POST /purge", "POST /warm", "POST /",
		} {
			method, target, _ := strings.Cut(request, " ")
			w := send(c.admin, method, target, `{"mode":"on"}`, "Authorization: "+credentials)
			if w.Code != http.StatusUnauthorized || w.Header().Get("WWW-Authenticate") == "" {
				t.Errorf("%s with %q: %d", request, credentials, w.Code)
			}
		}
	}
	if events := c.shield.Audit(); len(events) > 0 {
		t.Errorf("changes were made: %v", events)
	}
	if w := send(c.admin, "GET", "/status", "", "Authorization: bearer "+token); w.Code != http.StatusOK {
		t.Errorf("a scheme in lower case: %d", w.Code)
	}
}

func TestACookieDoesNotAdmitChangesFromAnotherSite(t *testing.T) {
	h, err := admin.New(newConsole(t).shield, admin.Config{Authorize: func(r *http.Request) bool { return r.Header.Get("Cookie") == "staff=1" }})
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		header []string
		want   int
	}{
		{[]string{"Authorization: Bearer "}, http.StatusUnauthorized},
		{[]string{"Cookie: staff=1", "Sec-Fetch-Site: same-origin"}, http.StatusOK},
		{[]string{"Cookie: staff=1", "Sec-Fetch-Site: cross-site"}, http.StatusForbidden},
		{[]string{"Cookie: staff=1", "Origin: http://other.example"}, http.StatusForbidden},
	} {
		if w := send(h, "POST", "/purge", `{"all":true}`, test.header...); w.Code != test.want {
			t.Errorf("%q: %d, want %d", test.header, w.Code, test.want)
		}
	}
}

func TestThePageIsPublicAndLockedDown(t *testing.T) {
	c := newConsole(t)
	c.shield.Feature("unannounced", "")
	w := send(c.admin, "GET", "/", "")
	policy := w.Header().Get("Content-Security-Policy")
	if w.Code != http.StatusOK || !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("status %d with policy %q", w.Code, policy)
	}
	for _, unwanted := range []string{token, "unannounced", "innerHTML", "https://"} {
		if strings.Contains(w.Body.String(), unwanted) {
			t.Errorf("the page holds %q", unwanted)
		}
	}
}
