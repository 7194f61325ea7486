package redistest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Replica starts a replica of s, and waits until writes reach it.
func (s *Server) Replica() *Server {
	s.t.Helper()
	replica := Start(s.t, "--replicaof", loopback, port(s.Addr))
	s.awaitReplica(replica)
	return replica
}

func (s *Server) awaitReplica(replica *Server) {
	s.t.Helper()
	Eventually(s.t, "the replica is in step", func() bool {
		return replica.says("master_link_status:up", "info", "replication") &&
			s.says("port="+port(replica.Addr)+",state=online", "info", "replication")
	})
}

// MasterName is the name by which a [Sentinel] knows its primary.
const MasterName = "main"

// A Sentinel is a primary, a replica, and one sentinel that promotes the replica
// about a second after the primary is lost.
type Sentinel struct {
	Primary, Replica, Sentinel *Server
}

// StartSentinel returns once a failover is possible.
func StartSentinel(t testing.TB) *Sentinel {
	t.Helper()
	s := &Sentinel{Primary: Start(t)}
	s.Replica = s.Primary.Replica()
	config := fmt.Sprintf("sentinel monitor %[1]s %[2]s %[3]s 1\n"+
		"sentinel down-after-milliseconds %[1]s 1000\nsentinel failover-timeout %[1]s 2000\n",
		MasterName, loopback, port(s.Primary.Addr))
	s.Sentinel = start(t, config, func() []string { return []string{"--sentinel"} })
	Eventually(t, "the sentinel knows the replica", func() bool {
		return s.Sentinel.says("master-link-status ok", "sentinel", "replicas", MasterName)
	})
	return s
}

// URL returns the group's redis+sentinel:// URL.
func (s *Sentinel) URL() string { return "redis+sentinel://" + s.Sentinel.Addr + "/" + MasterName }

// Client returns a new failover client on default options, which is closed with the test.
func (s *Sentinel) Client() *redis.Client {
	return closing(s.Primary.t, redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: MasterName, SentinelAddrs: []string{s.Sentinel.Addr},
	}))
}

// AwaitFailover waits until the sentinel names the replica as the primary.
func (s *Sentinel) AwaitFailover() {
	s.Primary.t.Helper()
	Eventually(s.Primary.t, "the replica is promoted", func() bool {
		addr, _ := s.Sentinel.try("sentinel", "get-master-addr-by-name", MasterName).StringSlice()
		return strings.Join(addr, ":") == s.Replica.Addr
	})
}
