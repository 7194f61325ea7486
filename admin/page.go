package admin

import (
	"crypto/sha256"
	_ "embed" // for the dashboard and the API's description
	"encoding/base64"
	"io"
	"net/http"
	"strings"
)

var (
	//go:embed dashboard/index.html
	markup string
	//go:embed dashboard/style.css
	style string
	//go:embed dashboard/dom.js
	domScript string
	//go:embed dashboard/rates.js
	ratesScript string
	//go:embed dashboard/views.js
	viewsScript string
	//go:embed dashboard/main.js
	mainScript string
	//go:embed openapi.json
	openAPI string
)

// newPage puts the dashboard into one document, which then works at any path.
func newPage() http.Handler {
	script := "'use strict';\n" + domScript + ratesScript + viewsScript + mainScript
	page := strings.NewReplacer("<style></style>", "<style>"+style+"</style>", "<script></script>", "<script>"+script+"</script>").Replace(markup)
	policy := "default-src 'none'; style-src " + hashSource(style) + "; script-src " + hashSource(script) +
		"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Referrer-Policy", "same-origin")
		io.WriteString(w, page)
	})
}

// hashSource hashes text as a browser reads it, which is with LF even if Git checked it out with CRLF.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func serveOpenAPI(w http.ResponseWriter, _ *http.Request, _ string) error {
	w.Header().Set("Content-Type", "application/json")
	io.WriteString(w, openAPI)
	return nil
}
