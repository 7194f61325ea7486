package shedgin

import (
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/gin-gonic/gin"

	"github.com/snowshed/snowshed/adapters/internal/bridge"
	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/middleware"
)

// A call is one request's way through the middleware, and the writer that it gets.
type call struct {
	bridge.Carrier
	context *gin.Context
	outer   gin.ResponseWriter
	// preset is the status that gin or outer middleware has in mind, such as NoRoute's 404.
	preset int
	// tentative is a status that the handler set and never sent. Gin lets outer middleware
	// change it or add a body, so it must stay unsent.
	tentative atomic.Int32

	// finished means that the rest of the chain has returned, and the others say how.
	finished, erred, failed bool
	status                  int
}

var calls = sync.Pool{New: func() any { return new(call) }}

func adapt(chain *bridge.Chain) gin.HandlerFunc {
	return func(c *gin.Context) {
		k, _ := calls.Get().(*call)
		k.context, k.outer, k.ResponseWriter, k.preset = c, c.Writer, c.Writer, c.Writer.Status()
		c.Request.Pattern = c.FullPath()
		reusable := chain.Serve(k, c.Request)
		if !k.finished {
			c.Abort() // or gin would run the handler after all
		}
		if k.erred && k.replaced() {
			c.Writer = sealed{k.outer}
		}
		if reusable {
			*k = call{}
			calls.Put(k)
		}
	}
}

// replaced reports whether the client has been given something other than the handler's error.
func (k *call) replaced() bool {
	return k.outer.Written() && (k.failed || k.outer.Status() != k.status || k.Header()[middleware.FallbackHeader] != nil)
}

// WriteHeader sends the header, where gin's only takes note. Gin has no way to send a 1xx.
func (k *call) WriteHeader(status int) {
	if bridge.Informational(status) {
		return
	}
	k.outer.WriteHeader(status)
	if status != int(k.tentative.Load()) {
		k.outer.WriteHeaderNow()
	}
}

func (k *call) SetPathValues(r *http.Request) {
	for _, param := range k.context.Params {
		r.SetPathValue(param.Key, param.Value)
	}
}

func (k *call) Next(w *bridge.Writer, r *http.Request) {
	k.run((*gin.Context).Next, w, r)
	k.finished = true
}

// run lends the context to h, with w and r in place of its own.
func (k *call) run(h gin.HandlerFunc, w *bridge.Writer, r *http.Request) {
	c, inner := k.context, &writer{Writer: w, request: r, status: k.preset}
	outerWriter, outerRequest, known := c.Writer, c.Request, len(c.Errors)
	defer func() {
		c.Writer = outerWriter
		setRequest(c, outerRequest)
		k.erred = k.erred || len(c.Errors) > known
	}()
	c.Writer = inner
	setRequest(c, r)
	h(c)
	k.conclude(inner, len(c.Errors) > known)
}

// conclude tells the pieces what gin would only settle once the whole chain has returned.
func (k *call) conclude(w *writer, erred bool) {
	written := w.Written()
	if erred || !written && w.status >= http.StatusBadRequest {
		cache.NoStore(w.request.Context()) // outer middleware may have a body for it
	}
	if !written && w.status != http.StatusOK {
		k.tentative.Store(int32(w.status))
		w.WriteHeaderNow()
	}
	k.status = w.status
	// Both a failed render and a Recovery that swallows http.ErrAbortHandler abort.
	if c := k.context; erred && (!written || c.IsAborted()) && c.Errors.Last().Type != gin.ErrorTypeBind {
		k.failed = w.Fail()
	}
}
