package redisstore

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
	"unsafe"

	"github.com/redis/go-redis/v9"

	"github.com/snowshed/snowshed/cache"
)

// generationSize is the length of a marker's random value. An entry begins with
// the value that its marker had, so that it ends with that marker for good,
// even when a sibling's Set makes a new one.
const generationSize = 8

// KEYS: marker, entry. ARGV: a new generation, value, milliseconds.
const setScript = `local g = redis.pcall('get', KEYS[1])
if type(g) ~= 'string' or #g ~= #ARGV[1] then g = ARGV[1] end
redis.call('set', KEYS[2], g .. ARGV[2], 'px', ARGV[3])
if g == ARGV[1] or redis.call('pttl', KEYS[1]) <= tonumber(ARGV[3]) then
  redis.call('set', KEYS[1], g, 'px', ARGV[3] + 1000)
end
return 1`

var errLogUnread = fmt.Errorf("%w: the log of purges has not been read", ErrUnreachable)

// Get returns the bytes at an address, or nil if there are none. It sees this
// Store's own queued writes. The caller must not change the bytes.
func (s *Store) Get(ctx context.Context, at cache.Address) ([]byte, error) {
	marker, entry := s.keys.entry(at)
	n, err := s.readableNode(ctx, entry)
	if err != nil {
		return nil, err
	}
	read := newRead(ctx, marker, entry)
	if err := n.readEntry(ctx, at.Subject, read); err != nil {
		return nil, err
	}
	value := s.entryOf(at, read)
	n.noteEntrySize(len(value))
	return value, nil
}

func (n *node) readEntry(ctx context.Context, subject uint64, read redis.Cmder) error {
	bytes := int(n.entrySize.Load())
	if l := n.laneFor(subject); l != &n.calls {
		return l.runSized(ctx, bytes, read)
	}
	if replica := n.reader.Load(); replica != nil && replica.isUp() {
		return replica.read(ctx, bytes, read)
	}
	return n.read(ctx, bytes, read)
}

// readableNode returns the primary for key, once its entries can be judged.
func (s *Store) readableNode(ctx context.Context, key string) (*node, error) {
	n, err := s.guard.awaitNode(ctx, key)
	if err != nil {
		return nil, err
	}
	if err := s.guard.passGate(ctx); err != nil {
		return nil, err
	}
	if !s.log.readable.Load() {
		return nil, errLogUnread
	}
	return n, nil
}

func newRead(ctx context.Context, marker, entry string) *redis.SliceCmd {
	return redis.NewSliceCmd(ctx, "mget", marker, entry)
}

func (s *Store) entryOf(at cache.Address, read *redis.SliceCmd) []byte {
	values := read.Val()
	if len(values) != 2 || s.changes.isUnasked(at.Subject) {
		return nil
	}
	generation, _ := values[0].(string)
	entry, _ := values[1].(string)
	value, ok := strings.CutPrefix(entry, generation)
	if !ok || len(generation) != generationSize {
		return nil
	}
	return unsafe.Slice(unsafe.StringData(value), len(value)) //nolint:gosec // Callers do not change the bytes.
}

// noteEntrySize follows a rise at once and a fall slowly. It seldom writes,
// since every reader shares the estimate.
func (n *node) noteEntrySize(bytes int) {
	size, estimate := int64(bytes), n.entrySize.Load()
	if size > estimate {
		n.entrySize.Store(size)
	} else if size < estimate/2 && estimate > maxBatchBytes/maxBatchCommands {
		n.entrySize.Store(estimate - estimate/8)
	}
}

// Set queues value to be stored for ttl. It drops the write while Redis is away
// or the queue is full. The caller must not change value afterwards.
func (s *Store) Set(at cache.Address, value []byte, ttl time.Duration) {
	if ttl < time.Millisecond {
		s.Delete(at)
		return
	}
	marker, entry := s.keys.entry(at)
	generation := binary.BigEndian.AppendUint64(nil, rand.Uint64()) //nolint:gosec // It need only differ.
	set := eval(setScript, []string{marker, entry}, generation, value, ttl.Milliseconds())
	s.guard.write(entry, at.Subject, len(entry)+len(value), set)
}

// Delete queues the removal of the bytes at an address.
func (s *Store) Delete(at cache.Address) {
	_, entry := s.keys.entry(at)
	s.guard.write(entry, at.Subject, 0, newDelete(entry))
}

func newDelete(key string) *redis.IntCmd { return redis.NewIntCmd(context.Background(), "del", key) }
