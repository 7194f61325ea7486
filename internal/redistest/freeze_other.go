//go:build !unix

package redistest

// Freeze skips the test, since this system cannot stop a process.
func (s *Server) Freeze() { s.t.Skip("freezing redis-server needs SIGSTOP") }

// Thaw does nothing.
func (s *Server) Thaw() {}
