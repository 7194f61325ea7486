package redisstore

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/go-redis/v9"
)

const (
	settingsInterval = time.Second
	maxSettings      = 4096
	maxSettingSize   = 4096
	// A setting is stored after a stamp of two numbers: its version, and a digest
	// that breaks ties. Stamps sort as text.
	stampDigits = 20
	stampSize   = 2 * stampDigits
)

const (
	// KEYS: settings. ARGV: name, stamp, value, channel, message.
	// It deletes before it sets, which Redis allows even when out of memory.
	shareScript = `if redis.call('type', KEYS[1]).ok ~= 'hash' then redis.call('del', KEYS[1]) end
local stamp = (redis.call('hget', KEYS[1], ARGV[1]) or ''):match('^[01]' .. ('%d'):rep(#ARGV[2] - 1))
if stamp and stamp > ARGV[2] then return 0 end
redis.call('hdel', KEYS[1], ARGV[1])
redis.call('hset', KEYS[1], ARGV[1], ARGV[2] .. ARGV[3])
redis.pcall('publish', ARGV[4], ARGV[5])
return 1`

	// KEYS: settings.
	loadScript = `if redis.call('type', KEYS[1]).ok ~= 'hash' then return {} end
return redis.call('hgetall', KEYS[1])`
)

// A Setting is a small value that every instance should agree on, such as the
// mode of a switch.
type Setting struct {
	Name string
	// Version orders the values of one name. The greatest wins.
	Version int64
	// Value and Name together take at most 4 KiB.
	Value []byte
}

// Share gives a setting to the fleet, unless a greater version is known. After an
// error that wraps [ErrUnreachable], the setting is delivered once Redis is back.
// A fleet has room for 4,096 names.
func (s *Store) Share(ctx context.Context, setting Setting) error {
	if size := len(setting.Name) + len(setting.Value); size > maxSettingSize {
		return fmt.Errorf("redisstore: setting %.64q takes %d bytes, want at most %d", setting.Name, size, maxSettingSize)
	}
	stored := encodeSetting(setting)
	if !s.settings.learn(setting.Name, stored, true) {
		return fmt.Errorf("redisstore: no room for setting %q among %d others", setting.Name, maxSettings)
	}
	err := s.guard.control(ctx, s.keys.settings, s.settings.put(setting.Name, stored))
	if err == nil {
		s.settings.confirm(setting.Name, stored)
	}
	return unreachable(err)
}

// Watch has hear called with every setting that another instance has shared,
// before or after. Calls come one at a time, and hear must not block.
func (s *Store) Watch(hear func(Setting)) {
	s.settings.mu.Lock()
	defer s.settings.mu.Unlock()
	s.settings.watchers = append(s.settings.watchers, watcher{hear, make(map[string]string)})
	s.settings.due.ring()
}

func encodeSetting(s Setting) string {
	version := uint64(s.Version) ^ (math.MaxInt64 + 1) //nolint:gosec // Flipping the sign bit keeps the order.
	return fmt.Sprintf("%0*d%0*d%s", stampDigits, version, stampDigits, xxhash.Sum64(s.Value), s.Value)
}

func decodeSetting(name, stored string) (s Setting, ok bool) {
	if len(stored) < stampSize || len(name)+len(stored) > stampSize+maxSettingSize {
		return Setting{}, false
	}
	version, _ := strconv.ParseUint(stored[:stampDigits], 10, 64)
	s = Setting{name, int64(version ^ (math.MaxInt64 + 1)), []byte(stored[stampSize:])} //nolint:gosec // See encodeSetting.
	return s, encodeSetting(s) == stored
}

// settings keeps this instance's settings and Redis's in agreement.
type settings struct {
	guard *guard
	keys  keyspace
	due   bell

	mu       sync.Mutex
	known    map[string]knownSetting
	watchers []watcher
}

type knownSetting struct {
	stored string
	own    bool
	// unsent is set on an own setting until Redis is seen to have it.
	unsent bool
}

type watcher struct {
	hear  func(Setting)
	heard map[string]string
}

func newSettings(g *guard, keys keyspace) *settings {
	return &settings{guard: g, keys: keys, due: newBell(), known: make(map[string]knownSetting)}
}

// learn keeps a setting unless it knows a later one. It reports false if there is no room.
func (s *settings) learn(name, stored string, own bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	known, ok := s.known[name]
	if !ok && len(s.known) >= maxSettings {
		return false
	}
	if stored > known.stored {
		s.known[name] = knownSetting{stored: stored, own: own, unsent: own}
	}
	return true
}

// confirm notes that Redis has a setting.
func (s *settings) confirm(name, stored string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.known[name]; known.stored == stored {
		known.unsent = false
		s.known[name] = known
	}
}

func (s *settings) countUnsent() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, known := range s.known {
		if known.unsent {
			n++
		}
	}
	return n
}

func (s *settings) put(name, stored string) redis.Cmder {
	return eval(shareScript, []string{s.keys.settings},
		name, stored[:stampSize], stored[stampSize:], s.keys.news, string(newsSetting))
}

// reconcile learns what Redis has, and puts back what Redis lacks.
func (s *settings) reconcile(ctx context.Context) {
	s.notify()
	load := eval(loadScript, []string{s.keys.settings})
	if s.guard.control(ctx, s.keys.settings, load) != nil {
		return
	}
	var repairs []redis.Cmder
	shared := make(map[string]string)
	for pairs, _ := load.StringSlice(); len(pairs) >= 2; pairs = pairs[2:] {
		name, stored := pairs[0], pairs[1]
		if _, ok := decodeSetting(name, stored); ok {
			shared[name] = stored
			s.learn(name, stored, false)
			s.confirm(name, stored)
		} else {
			repairs = append(repairs, redis.NewIntCmd(ctx, "hdel", s.keys.settings, name))
		}
	}
	s.notify()
	if repairs = append(repairs, s.missingFrom(shared)...); len(repairs) > 0 {
		_ = s.guard.control(ctx, s.keys.settings, repairs...) // The next round tries again.
	}
}

func (s *settings) missingFrom(shared map[string]string) (puts []redis.Cmder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, known := range s.known {
		if known.stored > shared[name] {
			puts = append(puts, s.put(name, known.stored))
		}
	}
	return puts
}

func (s *settings) notify() {
	for _, call := range s.unheard() {
		call()
	}
}

func (s *settings) unheard() (calls []func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.watchers {
		for name, known := range s.known {
			if !known.own && w.heard[name] != known.stored {
				w.heard[name] = known.stored
				setting, _ := decodeSetting(name, known.stored)
				calls = append(calls, func() { w.hear(setting) })
			}
		}
	}
	return calls
}
