package redisstore

import (
	"encoding/binary"
	"encoding/hex"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/snowshed/snowshed/cache"
)

// A keyspace names the keys of one fleet.
type keyspace struct {
	prefix string
	// root begins every key. Its last byte occurs nowhere else in it, so that no
	// fleet's root is the start of another's.
	root string

	// The fleet's own keys share a hash tag, and so a shard.
	log, server, roster, settings, hot, news string
}

func newKeyspace(prefix string) keyspace {
	// A brace would become the hash tag, and put every key on one shard.
	escape := strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D", "|", "%7C")
	k := keyspace{prefix: prefix, root: escape.Replace(prefix) + "|"}
	fleet := func(name string) string { return k.join("{fleet}", name) }
	k.log, k.server, k.roster = fleet("log"), fleet("server"), fleet("roster")
	k.settings, k.hot, k.news = fleet("settings"), fleet("hot"), fleet("news")
	return k
}

func defaultPrefix() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Path != "" && info.Main.Path != "command-line-arguments" {
		return info.Main.Path
	}
	return filepath.Base(os.Args[0])
}

func (k *keyspace) join(parts ...string) string { return k.root + strings.Join(parts, ":") }

// marker returns the key that says a subject has entries.
func (k *keyspace) marker(subject uint64) string {
	marker, _ := k.entry(cache.Address{Subject: subject})
	return marker
}

// entry returns the keys of an address. One is the start of the other.
func (k *keyspace) entry(at cache.Address) (marker, entry string) {
	var subject [8]byte
	binary.BigEndian.PutUint64(subject[:], at.Subject)
	key := append(make([]byte, 0, 160), k.root...)
	key = append(hex.AppendEncode(append(key, '{'), subject[:]), '}')
	end := len(key)
	entry = string(hex.AppendEncode(append(key, ':'), at.Digest[:]))
	return entry[:end], entry
}
