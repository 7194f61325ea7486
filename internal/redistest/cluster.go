package redistest

import (
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

const (
	shards = 3
	slots  = 16384
)

// A Cluster has three shards. A replica takes over about two seconds after its
// primary is lost, and meanwhile the other shards go on serving.
type Cluster struct {
	// Primaries and Replicas are indexed by shard, in the roles that they began with.
	Primaries, Replicas []*Server
	t                   testing.TB
}

// StartCluster returns once every node agrees on the cluster. With replicas,
// each shard has one.
func StartCluster(t testing.TB, replicas bool) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	for shard := range shards {
		primary := startNode(t)
		primary.Do("cluster", "set-config-epoch", shard+1)
		primary.Do("cluster", "addslotsrange", firstSlot(shard), firstSlot(shard+1)-1)
		c.Primaries = append(c.Primaries, primary)
		if replicas {
			c.Replicas = append(c.Replicas, startNode(t))
		}
	}
	c.introduce()
	for shard, replica := range c.Replicas {
		c.replicate(c.Primaries[shard], replica)
	}
	for _, node := range c.nodes() {
		Eventually(t, "the cluster agrees", func() bool { return c.settled(node) })
	}
	return c
}

func firstSlot(shard int) int { return shard * slots / shards }

func startNode(t testing.TB) *Server {
	t.Helper()
	return start(t, "", func() []string {
		return []string{
			"--cluster-enabled", "yes", "--cluster-node-timeout", "1000", "--cluster-require-full-coverage", "no",
			"--cluster-replica-validity-factor", "0", "--repl-ping-replica-period", "1", "--cluster-port", freePort(t),
		}
	})
}

func (c *Cluster) nodes() []*Server { return slices.Concat(c.Primaries, c.Replicas) }

// introduce has every pair meet, which is quicker than gossip.
func (c *Cluster) introduce() {
	nodes := c.nodes()
	for i, node := range nodes {
		for _, other := range nodes[:i] {
			busPort := other.args[len(other.args)-1]
			node.Do("cluster", "meet", loopback, port(other.Addr), busPort)
		}
	}
}

func (c *Cluster) replicate(primary, replica *Server) {
	id := primary.Do("cluster", "myid").Val()
	Eventually(c.t, "the replica knows its primary", func() bool {
		return replica.try("cluster", "replicate", id).Err() == nil
	})
	primary.awaitReplica(replica)
}

func (c *Cluster) settled(node *Server) bool {
	for _, other := range c.nodes() {
		if !node.says(port(other.Addr), "cluster", "slots") {
			return false
		}
	}
	return node.says("cluster_state:ok", "cluster", "info")
}

// Shard returns the index of the shard that holds key. It asks a node that has
// not been killed, which must not be frozen.
func (c *Cluster) Shard(key string) int {
	c.t.Helper()
	nodes := c.nodes()
	alive := nodes[slices.IndexFunc(nodes, func(s *Server) bool { return s.cmd != nil })]
	slot, _ := alive.Do("cluster", "keyslot", key).Int()
	shard := 0
	for slot >= firstSlot(shard+1) {
		shard++
	}
	return shard
}

// AwaitFailover waits until a shard's replica has become its primary.
func (c *Cluster) AwaitFailover(shard int) {
	c.t.Helper()
	Eventually(c.t, "the replica is promoted", func() bool {
		return c.Replicas[shard].says("role:master", "info", "replication")
	})
}

func (c *Cluster) addrs() []string {
	var addrs []string
	for _, primary := range c.Primaries {
		addrs = append(addrs, primary.Addr)
	}
	return addrs
}

// URL returns the cluster's redis+cluster:// URL.
func (c *Cluster) URL() string { return "redis+cluster://" + strings.Join(c.addrs(), ",") }

// Client returns a new client on default options, which is closed with the test.
func (c *Cluster) Client() *redis.ClusterClient {
	return closing(c.t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.addrs()}))
}
