package middleware

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"sync/atomic"
)

// maxSurplus is how much a handler may write past an excerpt before it is told to stop.
const maxSurplus = 1 << 20

var errExcerptSent = errors.New("snowshed: the client has all that it asked for")

// An excerpt answers a client's HEAD, validators or range from a response that passes by, when a
// fill has asked for the whole and that turns out to be unfit or too large to store.
type excerpt struct {
	http.ResponseWriter
	request *http.Request
	// Once cut is set, only the bytes from offset start up to end are sent.
	cut                bool
	offset, start, end int64
	done               atomic.Bool
}

// excerptSent reports whether the client has its whole answer, so that it no longer matters
// if the handler aborts.
func (x *exchange) excerptSent() bool {
	e, ok := x.Unwrap().(*excerpt)
	return ok && e.done.Load()
}

func (e *excerpt) Unwrap() http.ResponseWriter { return e.ResponseWriter }

func (e *excerpt) WriteHeader(status int) {
	if status == http.StatusOK {
		status = e.decide()
	}
	if status >= http.StatusOK && e.request.Method == http.MethodHead {
		e.cut, e.start, e.end = true, 0, 0
	}
	e.ResponseWriter.WriteHeader(status)
}

// decide lets ServeContent judge the request, as a HEAD of a body that it never reads.
func (e *excerpt) decide() (status int) {
	header := e.Header()
	r := e.request.Clone(e.request.Context())
	r.Method = http.MethodHead
	size, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64)
	if err != nil {
		r.Header.Del("Range")
	}
	judged := &discardWriter{header: header.Clone()}
	if _, typed := header["Content-Type"]; !typed {
		judged.header["Content-Type"] = nil
	}
	modified, _ := http.ParseTime(header.Get("Last-Modified")) // zero means unknown
	http.ServeContent(judged, r, "", modified, io.NewSectionReader(nil, 0, size))

	if _, err := fmt.Sscanf(judged.header.Get("Content-Range"), "bytes %d-%d", &e.start, &e.end); err == nil && judged.status == http.StatusPartialContent {
		e.end++
	} else if judged.status != http.StatusNotModified {
		return http.StatusOK
	}
	e.cut = true
	clear(header)
	maps.Copy(header, judged.header)
	return judged.status
}

func (e *excerpt) Write(p []byte) (int, error) {
	if !e.cut {
		return e.ResponseWriter.Write(p)
	}
	n := int64(len(p))
	from, to := min(max(e.start-e.offset, 0), n), min(max(e.end-e.offset, 0), n)
	e.offset += n
	if from < to {
		if _, err := e.ResponseWriter.Write(p[from:to]); err != nil {
			return 0, err
		}
	}
	if e.offset > e.end+maxSurplus {
		e.done.Store(true)
		return 0, errExcerptSent
	}
	return len(p), nil
}
