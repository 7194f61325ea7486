// Package redisstore joins the instances of a service through Redis. A [Store]
// is the shared tier of the cache, the leases on fills, the log of purges, the
// roster of instances and their shared settings.
//
// Redis is optional at every moment. Whatever the options of the client, a dead
// or frozen Redis costs a caller at most one short deadline, and a Store takes
// it back into use unaided.
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/snowshed/snowshed/cache"
)

const defaultTimeout = 50 * time.Millisecond

// ErrUnreachable is wrapped by the error of a purge or a setting that Redis has
// not taken. The Store keeps either one, and delivers it when it can.
var ErrUnreachable = errors.New("redisstore: Redis is unreachable")

// Config describes a [Store].
type Config struct {
	// Client reaches Redis, and may have any options. It is required. The Store
	// never closes it.
	Client redis.UniversalClient
	// Prefix begins every key. Instances with one prefix form a fleet.
	// Empty means the path of the main module.
	Prefix string
	// Timeout is how long Redis may take to answer before it is taken out of
	// use. Zero means 50 ms.
	Timeout time.Duration
	// Logger hears when Redis goes and returns. Nil means [slog.Default].
	Logger *slog.Logger
}

func (c Config) validate() error {
	if client := reflect.ValueOf(c.Client); !client.IsValid() || client.Kind() == reflect.Pointer && client.IsNil() {
		return errors.New("redisstore: Config.Client is nil")
	}
	if c.Timeout != 0 && c.Timeout < time.Millisecond {
		return fmt.Errorf("redisstore: Config.Timeout is %v, want zero or at least 1ms", c.Timeout)
	}
	return nil
}

// A Store is one instance's link to its fleet. It is safe for concurrent use.
type Store struct {
	keys     keyspace
	crew     *crew
	guard    *guard
	audience audience
	roster   *roster
	log      *purgeLog
	leases   *leases
	changes  *changes
	settings *settings
	news     *news
	close    func() error
}

var _ cache.Fleet = (*Store)(nil)

// New returns a Store, which connects in the background. Close it when done.
func New(cfg Config) (*Store, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	s := &Store{keys: newKeyspace(cmp.Or(cfg.Prefix, defaultPrefix())), crew: newCrew()}
	logger := cmp.Or(cfg.Logger, slog.Default()).With("prefix", s.keys.prefix)
	s.guard = newGuard(cfg.Client, cmp.Or(cfg.Timeout, defaultTimeout), s.crew, logger)
	s.roster = newRoster(s.guard, s.keys)
	s.log = newPurgeLog(s.guard, s.keys, s.roster, &s.audience)
	s.leases = newLeases(s.guard, s.keys)
	s.changes = newChanges(s.guard, s.keys, s.log)
	s.settings = newSettings(s.guard, s.keys)
	s.news = &news{guard: s.guard, channel: s.keys.news, hear: s.hear}
	s.close = sync.OnceValue(s.shutDown)

	logger.Info("snowshed: joining the fleet through Redis", "instance", s.roster.self)
	s.guard.start()
	s.crew.every(pollInterval, s.guard.catchUp, s.log.turn)
	s.crew.every(renewInterval, nil, s.leases.renew)
	s.crew.every(retryInterval, s.changes.due, s.changes.flush)
	s.crew.every(settingsInterval, s.settings.due, s.settings.reconcile)
	s.crew.every(retryInterval, nil, s.news.listen)
	return s, nil
}

// do runs the commands that queue adds, all for key's shard, in a pipeline shared
// with other callers. It returns the first error other than [redis.Nil], at once
// if Redis is down and otherwise within the deadline. Results may be read only
// after nil. Send scripts with Eval, since Redis may forget one at any moment.
func (s *Store) do(ctx context.Context, key string, queue func(redis.Pipeliner)) error {
	n, err := s.guard.awaitNode(ctx, key)
	if err != nil {
		return err
	}
	pipe := s.guard.client.Pipeline()
	queue(pipe)
	return n.calls.run(ctx, pipe.Cmds()...)
}

// key joins parts into a key under the prefix.
func (s *Store) key(parts ...string) string { return s.keys.join(parts...) }
