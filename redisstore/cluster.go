package redisstore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const surveyInterval = 250 * time.Millisecond

// A clusterClient spreads keys over several servers. Besides Redis Cluster, it
// is how go-redis reads from replicas.
type clusterClient interface {
	redis.UniversalClient
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	SlaveForKey(ctx context.Context, key string) (*redis.Client, error)
	ReloadState(ctx context.Context)
	Options() *redis.ClusterOptions
}

// A cluster keeps a node for each server in use. Commands go straight to that
// server's client, because a cluster pipeline waits for its slowest shard.
type cluster struct {
	guard  *guard
	client clusterClient
	// surveyed is set once the client has a layout. Until then, asking it for a
	// key's server would block.
	surveyed atomic.Bool
	// lost is set while the first survey keeps failing.
	lost bool

	mu    sync.RWMutex
	nodes map[nodeID]*node
}

func newCluster(g *guard, client clusterClient) *cluster {
	return &cluster{guard: g, client: client, nodes: make(map[nodeID]*node)}
}

func (c *cluster) primary(key string) (*node, error) {
	if !c.surveyed.Load() || c.guard.crew.ctx.Err() != nil {
		return nil, errDown
	}
	client, err := c.client.MasterForKey(c.guard.crew.ctx, key)
	if err != nil {
		c.client.ReloadState(c.guard.crew.ctx)
		return nil, unreachable(err)
	}
	return c.node(nodeID{client: client}, key), nil
}

func (c *cluster) node(id nodeID, key string) *node {
	c.mu.RLock()
	n := c.nodes[id]
	c.mu.RUnlock()
	if n != nil {
		return n
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes[id] == nil {
		c.nodes[id] = newNode(c.guard, id, key)
		c.nodes[id].start()
	}
	return c.nodes[id]
}

func (c *cluster) list() []*node {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.nodes))
}

// survey does the look-ups that may block, so that no request has to.
func (c *cluster) survey(ctx context.Context) {
	if !c.surveyed.Load() {
		c.loadLayout(ctx)
	}
	if !c.client.Options().ReadOnly {
		return
	}
	for _, n := range c.list() {
		if !n.id.replica {
			n.reader.Store(c.replicaOf(ctx, n))
		}
	}
}

func (c *cluster) loadLayout(ctx context.Context) {
	_, err := c.client.MasterForKey(ctx, "layout")
	switch {
	case ctx.Err() != nil:
	case err == nil:
		c.surveyed.Store(true)
		c.guard.catchUp.ring()
		if c.lost {
			c.guard.health.regain()
		}
	case !c.lost:
		c.lost = true
		c.guard.health.lose(err)
	}
}

func (c *cluster) replicaOf(ctx context.Context, primary *node) *node {
	client, err := c.client.SlaveForKey(ctx, primary.key)
	if err != nil || primary.id.client == client {
		return nil
	}
	return c.node(nodeID{client: client, replica: true}, primary.key)
}

// redirect repeats, through the cluster client, the commands whose slot has moved.
func (c *cluster) redirect(ctx context.Context, from *node, cmds []redis.Cmder) {
	var moved []redis.Cmder
	for _, cmd := range cmds {
		if err := cmd.Err(); failed(err) && c.isRedirect(err) {
			moved = append(moved, cmd)
		}
	}
	if len(moved) > 0 {
		from.connect(from.id.client)
		pipe := c.client.Pipeline()
		_ = pipe.BatchProcess(ctx, moved...) // Queueing cannot fail.
		_, _ = pipe.Exec(ctx)                // Each command holds its own error.
	}
}

// isRedirect also has the layout reloaded if err shows that it is out of date.
func (c *cluster) isRedirect(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, ask := redis.IsAskError(err)
	if moved || redis.IsReadOnlyError(err) || redis.IsClusterDownError(err) {
		c.client.ReloadState(c.guard.crew.ctx)
	}
	return moved || ask
}

// replace looks for the server that has taken over from n, which is down.
func (c *cluster) replace(n *node, cause error) {
	c.client.ReloadState(n.ctx)
	if errors.Is(cause, redis.ErrClosed) && n.id.replica || c.isSuperseded(n) {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.nodes, n.id)
		n.retire()
	} else if !n.id.replica && c.client.Options().ClusterSlots == nil {
		n.connect(c.heir(n))
	}
}

func (c *cluster) isSuperseded(n *node) bool {
	client, err := c.client.MasterForKey(n.ctx, n.key)
	return !n.id.replica && err == nil && n.id.client != client
}

// heir returns n's replica if it has been promoted, and otherwise n's own client.
// A reload would tell too, but may first wait 5 s for the frozen primary.
func (c *cluster) heir(n *node) redis.UniversalClient {
	replica, err := c.client.SlaveForKey(n.ctx, n.key)
	if err != nil || n.id.client == replica {
		return n.id.client
	}
	role, _ := replica.WithTimeout(c.guard.patience).Do(n.ctx, "role").Slice()
	if len(role) > 0 && role[0] == "master" {
		return replica
	}
	return n.id.client
}
