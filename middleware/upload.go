package middleware

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/snowshed/snowshed/budget"
)

// An upload is a request body whose reads are charged to the client: while one
// blocks, the request holds no slot and does not count as slow.
type upload struct {
	io.ReadCloser
	ctx     context.Context
	permits few[*budget.Permit]
	blocked atomic.Int64
	broken  atomic.Bool
}

func hasBody(r *http.Request) bool {
	return r.ContentLength != 0 && r.Body != nil && r.Body != http.NoBody
}

func (x *exchange) watchUpload(r *http.Request) *http.Request {
	if x.upload == nil && hasBody(r) {
		x.lock()
		x.upload = &upload{ReadCloser: r.Body, ctx: r.Context()}
		x.unlock()
		r.Body = x.upload
	}
	return r
}

func (u *upload) Read(p []byte) (int, error) {
	began := time.Now()
	for _, permit := range u.permits.all {
		permit.Pause()
	}
	n, err := u.ReadCloser.Read(p)
	for _, permit := range u.permits.all {
		permit.Resume(u.ctx)
	}
	u.blocked.Add(int64(time.Since(began)))
	if err != nil && !errors.Is(err, io.EOF) {
		u.broken.Store(true)
	}
	return n, err
}

func (u *upload) waited() time.Duration { return time.Duration(u.blocked.Load()) }
