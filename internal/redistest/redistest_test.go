package redistest_test

import (
	"testing"

	"github.com/snowshed/snowshed/internal/redistest"
)

func TestRestoreKeepsTheSnapshotAndRestartDoesNot(t *testing.T) {
	server := redistest.Start(t)
	server.Do("set", "saved", "1")
	server.Do("save")
	server.Do("set", "unsaved", "1")
	server.Restore()
	if n, _ := server.Do("dbsize").Int(); n != 1 {
		t.Errorf("%d keys after Restore, want 1", n)
	}
	server.Restart()
	if n, _ := server.Do("dbsize").Int(); n != 0 {
		t.Errorf("%d keys after Restart, want 0", n)
	}
}

func TestProxyCutsAndMoves(t *testing.T) {
	first, second := redistest.Start(t), redistest.Start(t)
	second.Do("set", "name", "second")
	proxy := redistest.NewProxy(t, first)
	client := proxy.Client()
	if err := client.Ping(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	proxy.Cut()
	if client.Ping(t.Context()).Err() == nil {
		t.Error("a command passed a cut proxy")
	}
	proxy.PointAt(second)
	if name, err := client.Get(t.Context(), "name").Result(); name != "second" {
		t.Errorf("got %q, %v from the second server", name, err)
	}
}
