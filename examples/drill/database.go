package main

import (
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/snowshed/snowshed/examples/shop/catalog"
	"github.com/snowshed/snowshed/snowshedtest"
)

// A database is the origin that all instances share.
type database interface {
	fmt.Stringer
	io.Closer
	Product(ctx context.Context, id int) ([]byte, error)
	// Expected returns what Product should, and makes no call.
	Expected(id int) []byte
	Set(snowshedtest.Model)
	Meter() *snowshedtest.Meter
}

func openDatabase(ctx context.Context, cfg catalog.Config, keys int) (database, error) {
	if cfg != (catalog.Config{}) {
		return openShop(ctx, cfg, keys)
	}
	return model{snowshedtest.NewOrigin(snowshedtest.Model{})}, nil
}

type model struct{ *snowshedtest.Origin }

func (model) String() string {
	return "a model that answers in 20 ms, manages 1,000 calls a second, and refuses past 151 at once"
}

func (model) Close() error                 { return nil }
func (m model) Meter() *snowshedtest.Meter { return &m.Origin.Meter }

func (m model) Product(ctx context.Context, id int) ([]byte, error) {
	if err := m.Call(ctx); err != nil {
		return nil, err
	}
	return m.Expected(id), nil
}

// Expected returns about 250 bytes.
func (model) Expected(id int) []byte {
	const rest = `,"name":"Avalanche shovel","price_cents":5900,"stock":14,"description":"An aluminium blade on a telescopic ` +
		`shaft, light enough to carry all day and stiff enough to chop through debris that has set hard. It packs flat inside a rucksack."}`
	body := append(make([]byte, 0, len(rest)+16), `{"id":`...)
	return append(strconv.AppendInt(body, int64(id), 10), rest...)
}
