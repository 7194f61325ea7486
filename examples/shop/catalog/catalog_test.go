package catalog_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/snowshed/snowshed/examples/shop/catalog"
)

func open(t testing.TB, cfg catalog.Config) *catalog.Catalog {
	t.Helper()
	c, err := catalog.Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestCatalogsOnOneFileSharePricesButNotFaults(t *testing.T) {
	cfg := catalog.Config{SQLite: filepath.Join(t.TempDir(), "odd ?#% name.db"), Products: 200}
	first := open(t, cfg)
	if err := first.SetPrice(t.Context(), 42, 1234); err != nil {
		t.Fatal(err)
	}
	first.SetHealth(catalog.Failing)
	if _, err := first.Product(t.Context(), 42); !errors.Is(err, catalog.ErrFailing) {
		t.Errorf("a failing database gave %v", err)
	}
	second := open(t, cfg)
	want := catalog.Product{ID: 42, Name: "Blue canvas hat no. 42", Cents: 1234}
	if got, err := second.Product(t.Context(), 42); got != want || second.Size() != 200 {
		t.Errorf("got %+v, %v of %d products, want %+v of 200", got, err, second.Size(), want)
	}
	if err := second.SetPrice(t.Context(), 201, 1); !errors.Is(err, catalog.ErrNoProduct) {
		t.Errorf("pricing a missing product gave %v", err)
	}
}

func BenchmarkFill(b *testing.B) {
	for b.Loop() {
		open(b, catalog.Config{SQLite: filepath.Join(b.TempDir(), "shop.db")})
	}
}
