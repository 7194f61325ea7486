package degrade_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshed/snowshed/breaker"
	"github.com/snowshed/snowshed/degrade"
)

var anyRequest = httptest.NewRequest(http.MethodGet, "/", nil)

func guardedSwitch(t *testing.T, recovery time.Duration) (*degrade.Switch, *breaker.Breaker) {
	b, err := breaker.New(breaker.Config{Failures: 1})
	if err != nil {
		t.Fatal(err)
	}
	s, err := new(degrade.Registry).Add("reviews", degrade.Config{Breaker: b, Recovery: recovery})
	if err != nil {
		t.Fatal(err)
	}
	return s, b
}

func call(b *breaker.Breaker, result breaker.Result) {
	permit, _ := b.Allow("")
	permit.Done(result)
}

func TestAFeatureFollowsItsBreakerOnlyInAuto(t *testing.T) {
	s, b := guardedSwitch(t, 0)
	for _, open := range []bool{false, true} {
		if open {
			call(b, breaker.Failure)
		}
		for mode, want := range map[degrade.Mode]bool{degrade.Auto: open, degrade.On: true, degrade.Off: false} {
			if err := s.Set(degrade.Setting{Mode: mode}); err != nil || s.Degraded(anyRequest) != want {
				t.Errorf("mode %v, breaker open %v: want degraded %v", mode, open, want)
			}
		}
	}
}

func TestClientsReturnGraduallyAfterTheBreakerCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, b := guardedSwitch(t, 4*time.Second)
		call(b, breaker.Failure)
		if time.Sleep(30 * time.Second); s.Degraded(anyRequest) {
			t.Fatal("the probe would be skipped")
		}
		call(b, breaker.Success)
		for _, want := range []float64{1, 0.75, 0.5, 0.25, 0, 0} {
			if got := s.Share(); got != want {
				t.Errorf("the share is %v, want %v", got, want)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestBadInputIsNamedAndChangesNothing(t *testing.T) {
	var switches degrade.Registry
	s, _ := switches.Add("a", degrade.Config{})
	_, taken := switches.Add("a", degrade.Config{})
	_, unprintable := switches.Add("a\nb", degrade.Config{})
	for want, err := range map[string]error{
		"taken": taken, `"a\nb"`: unprintable,
		"Share is NaN":   s.Set(degrade.Setting{Share: math.NaN()}),
		"only mode auto": s.Set(degrade.Setting{Mode: degrade.On, Share: 0.5}),
		`"maybe"`:        json.Unmarshal([]byte(`{"mode":"maybe"}`), new(degrade.Setting)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s in it", err, want)
		}
	}
	if s.Setting() != (degrade.Setting{}) || len(switches.All()) != 1 {
		t.Errorf("got %+v among %d switches", s.Setting(), len(switches.All()))
	}
}

func ExampleRegistry() {
	var switches degrade.Registry
	reviews, _ := switches.Add("reviews", degrade.Config{})
	r := httptest.NewRequest(http.MethodGet, "/products/42", nil)

	fmt.Println(switches.Degraded(r, "reviews"))
	_ = reviews.Set(degrade.Setting{Mode: degrade.On})
	fmt.Println(switches.Degraded(r, "reviews"))
	// Output:
	// false
	// true
}
