package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"
	"unicode"
)

// Config says who may use a console. It needs a Token, an Authorize function or both, and
// either admits a request.
type Config struct {
	// Token admits the requests with "Authorization: Bearer <Token>". Empty admits none.
	Token string
	// Authorize admits the requests that it reports true for. Since it may go by a cookie,
	// changes that a browser sends from another site are still refused. Nil admits none.
	Authorize func(*http.Request) bool
}

func (c Config) validate() error {
	switch {
	case c.Token == "" && c.Authorize == nil:
		return errors.New("admin: Token is empty and Authorize is nil: want one of them")
	case c.Token != strings.TrimSpace(c.Token) || strings.ContainsFunc(c.Token, unicode.IsControl):
		return errors.New("admin: Token has a control character or a space at either end, which no request can send")
	}
	return nil
}

// admit returns the answer for a request that may not use the console.
func (c Config) admit(r *http.Request) error {
	switch {
	case c.bearsToken(r):
		return nil
	case c.Authorize == nil || !c.Authorize(r):
		return &problemError{Status: http.StatusUnauthorized, Detail: "want the header Authorization: Bearer <token>"}
	case new(http.CrossOriginProtection).Check(r) != nil:
		return &problemError{Status: http.StatusForbidden, Detail: "the request comes from another site"}
	}
	return nil
}

func (c Config) bearsToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Comparing digests hides the token's length too.
	got, want := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(c.Token))
	return c.Token != "" && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
