package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/snowshed/snowshed/snowshedtest"
)

type (
	dialer       = func(ctx context.Context, network, address string) (net.Conn, error)
	redisStarter func(context.Context) (redisServer, error)
)

// A redisServer belongs to one trial, and listens on a free loopback port.
type redisServer interface {
	Addr() string
	// Dialer is nil where a client's own will do.
	Dialer() dialer
	Freeze() error
	Kill() error
}

func chooseRedis(embedded bool) (start redisStarter, description string) {
	if path, err := exec.LookPath("redis-server"); err == nil && !embedded && stopSignal != nil {
		return startProcess, path + ", a new process for each run"
	}
	return startEmbedded, "embedded (miniredis), which is far slower than redis-server"
}

type process struct {
	addr, dir string
	cmd       *exec.Cmd
}

func startProcess(ctx context.Context) (redisServer, error) {
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	p := &process{addr: free.Addr().String()}
	host, port, _ := net.SplitHostPort(p.addr)
	_ = free.Close()
	if p.dir, err = os.MkdirTemp("", "drill"); err != nil {
		return nil, err
	}
	p.cmd = exec.CommandContext(ctx, "redis-server", "--bind", host, "--port", port, "--dir", p.dir, "--save", "")
	if err := p.cmd.Start(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(p.dir))
	}
	if err := p.awaitReady(ctx); err != nil {
		return nil, errors.Join(err, p.Kill())
	}
	return p, nil
}

// awaitReady checks the process id, since another server may have taken the port first.
func (p *process) awaitReady(ctx context.Context) error {
	client := redis.NewClient(&redis.Options{Addr: p.addr})
	defer client.Close()
	ours := "process_id:" + strconv.Itoa(p.cmd.Process.Pid) + "\r"
	for began := time.Now(); time.Since(began) < 10*time.Second && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if strings.Contains(client.Info(ctx, "server").Val(), ours) {
			return nil
		}
	}
	return fmt.Errorf("redis-server did not start on %s", p.addr)
}

func (p *process) Addr() string   { return p.addr }
func (p *process) Dialer() dialer { return nil }
func (p *process) Freeze() error  { return p.cmd.Process.Signal(stopSignal) }

func (p *process) Kill() error {
	err := p.cmd.Process.Kill()
	_ = p.cmd.Wait() // it reports having been killed
	return errors.Join(err, os.RemoveAll(p.dir))
}

// embedded is reached through a link, since it has no process to freeze.
type embedded struct {
	server *miniredis.Miniredis
	addr   string
	link   snowshedtest.Link
	stop   context.CancelFunc
	clock  sync.WaitGroup
}

func startEmbedded(ctx context.Context) (redisServer, error) {
	server, err := miniredis.Run()
	if err != nil {
		return nil, err
	}
	e := &embedded{server: server, addr: server.Addr()}
	ctx, e.stop = context.WithCancel(ctx)
	e.clock.Go(func() { e.passTime(ctx) })
	return e, nil
}

// passTime makes keys expire, which in miniredis they don't by themselves.
func (e *embedded) passTime(ctx context.Context) {
	for last := time.Now(); ; {
		select {
		case now := <-time.After(250 * time.Millisecond):
			e.server.FastForward(now.Sub(last))
			last = now
		case <-ctx.Done():
			return
		}
	}
}

func (e *embedded) Addr() string   { return e.addr }
func (e *embedded) Dialer() dialer { return e.link.Dial }

func (e *embedded) Freeze() error {
	e.link.Freeze()
	return nil
}

func (e *embedded) Kill() error {
	e.stop()
	e.clock.Wait()
	e.link.Cut()
	e.server.Close()
	return nil
}
