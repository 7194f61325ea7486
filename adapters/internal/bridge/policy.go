package bridge

import (
	"net/http"
	"reflect"

	"github.com/snowshed/snowshed"
)

// WrapHandlers returns the policy with each of its handlers wrapped.
func WrapHandlers(p snowshed.Policy, wrap func(http.Handler) http.Handler) snowshed.Policy {
	for _, h := range []*http.Handler{&p.Fallback, &p.Previous, &p.Cache.HotHandler} {
		if *h != nil {
			*h = wrap(*h)
		}
	}
	return p
}

// HasFuncs reports whether the policy has a function, which may want a request's path values.
func HasFuncs(p snowshed.Policy) bool { return hasFuncs(reflect.ValueOf(p)) }

// hasFuncs looks at every field, so that a new one can't be forgotten.
func hasFuncs(v reflect.Value) bool {
	for _, field := range v.Fields() {
		if field.Kind() == reflect.Func && !field.IsNil() || field.Kind() == reflect.Struct && hasFuncs(field) {
			return true
		}
	}
	return false
}
