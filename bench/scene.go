package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"

	"github.com/snowshed/snowshed"
	"github.com/snowshed/snowshed/internal/redistest"
)

// A scene holds what one row has set up. It is as much of a [testing.TB] as redistest uses.
type scene struct {
	testing.TB

	name     string
	cleanups []func()
	err      error
}

// play runs a row on a goroutine of its own, which a failure or a skip ends.
func play(r row) error {
	s := &scene{name: r.name}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer s.cleanUp()
		r.run(s)
	}()
	<-done
	return s.err
}

func (s *scene) cleanUp() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func (s *scene) Helper()                           {}
func (s *scene) Cleanup(f func())                  { s.cleanups = append(s.cleanups, f) }
func (s *scene) Fatalf(format string, args ...any) { s.must(fmt.Errorf(format, args...)) }
func (s *scene) Fatal(args ...any)                 { s.must(errors.New(fmt.Sprint(args...))) }

func (s *scene) TempDir() string {
	dir, err := os.MkdirTemp("", "snowshed-bench")
	s.must(err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (s *scene) must(err error) {
	if err != nil {
		printNote(s.name, "FAILED: "+err.Error())
		s.err = fmt.Errorf("%s: %w", s.name, err)
		runtime.Goexit()
	}
}

// need skips the row unless a program is installed.
func (s *scene) need(program string) {
	if _, err := exec.LookPath(program); err != nil {
		printNote(s.name, "skipped: "+program+" is not installed")
		runtime.Goexit()
	}
}

func (s *scene) redis(args ...string) *redistest.Server {
	s.need("redis-server")
	return redistest.Start(s, args...)
}

var noLog = slog.New(slog.DiscardHandler)

func (s *scene) shield(cfg snowshed.Config) *snowshed.Shield {
	cfg.Logger = noLog
	shield, err := snowshed.New(cfg)
	s.must(err)
	s.Cleanup(func() { _ = shield.Close() })
	return shield
}

// silent is a go-redis logger.
type silent struct{}

func (silent) Printf(context.Context, string, ...any) {}
