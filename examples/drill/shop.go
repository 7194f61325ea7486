package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshed/snowshed/examples/shop/catalog"
	"github.com/snowshed/snowshed/snowshedtest"
)

// MySQL's errors for too many connections: in all, for one user, and for one account.
var connectionErrors = map[uint16]bool{1040: true, 1203: true, 1226: true}

// shop is a real database. A page costs it one lookup, and a scan of all products for the best sellers.
type shop struct {
	*catalog.Catalog
	engine  string
	pages   [][]byte
	meter   snowshedtest.Meter
	loading atomic.Bool
}

func openShop(ctx context.Context, cfg catalog.Config, keys int) (database, error) {
	cfg.Products = keys
	c, err := catalog.Open(ctx, cfg)
	if err != nil {
		return nil, err
	}
	s := &shop{Catalog: c, engine: "SQLite"}
	if cfg.MySQL != "" {
		s.engine = "MySQL"
	}
	if err := s.readPages(ctx, min(keys, c.Size())); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return s, nil
}

// readPages learns the right answers before any load.
func (s *shop) readPages(ctx context.Context, n int) error {
	best, err := s.BestSellers(ctx)
	s.pages = make([][]byte, n)
	for key := 0; key < n && err == nil; key++ {
		s.pages[key], err = s.page(ctx, key, best)
	}
	return err
}

func (s *shop) page(ctx context.Context, key int, best []catalog.Product) ([]byte, error) {
	product, err := s.Catalog.Product(ctx, 1+key%len(s.pages))
	if err != nil {
		return nil, err
	}
	return json.Marshal(append([]catalog.Product{product}, best...))
}

func (s *shop) Product(ctx context.Context, key int) (page []byte, err error) {
	if s.loading.Load() {
		return s.Expected(key), nil
	}
	err = s.meter.Do(func() error {
		best, err := s.BestSellers(ctx)
		if err == nil {
			page, err = s.page(ctx, key, best)
		}
		if cause, ok := errors.AsType[*mysql.MySQLError](err); ok && connectionErrors[cause.Number] {
			return snowshedtest.ErrRefused
		}
		return err
	})
	return page, err
}

// Set follows a model in two things only: answering at once, and being down.
func (s *shop) Set(m snowshedtest.Model) {
	s.loading.Store(m == snowshedtest.Model{})
	health := catalog.Healthy
	if m.Failures > 0 {
		health = catalog.Failing
	}
	s.SetHealth(health)
}

func (s *shop) Expected(key int) []byte    { return s.pages[key%len(s.pages)] }
func (s *shop) Meter() *snowshedtest.Meter { return &s.meter }

func (s *shop) String() string {
	return fmt.Sprintf("the shop's, on %s, with %d products", s.engine, s.Size())
}
