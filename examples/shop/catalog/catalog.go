// Package catalog is the example shop's database: products and their reviews, on SQLite or
// MySQL. It knows nothing of caching, and can be made slow or failing on demand.
package catalog

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
)

// ErrNoProduct says that no product has the ID.
var ErrNoProduct = errors.New("catalog: no such product")

// A Catalog is an open database. It is safe for concurrent use.
type Catalog struct {
	db      *sql.DB
	size    int
	health  atomic.Int32
	queries atomic.Int64
}

// A Product is something for sale.
type Product struct {
	ID    int    `json:"id"`
	Name  string `json:"name"`
	Cents int    `json:"cents"`
}

// A Standing compares a product with the others in its category.
type Standing struct {
	// Rank is 1 for the product that has sold most.
	Rank int `json:"rank"`
	Of   int `json:"of"`
}

// A Review is a customer's opinion.
type Review struct {
	Stars int    `json:"stars"`
	Text  string `json:"text"`
}

// Size returns the number of products, whose IDs count from 1.
func (c *Catalog) Size() int { return c.size }

// Queries returns how many statements the database has been asked to run for callers.
func (c *Catalog) Queries() int64 { return c.queries.Load() }

// Close closes the database.
func (c *Catalog) Close() error { return c.db.Close() }

// Product returns one product, or [ErrNoProduct].
func (c *Catalog) Product(ctx context.Context, id int) (Product, error) {
	return only(c.products(ctx, `SELECT id, name, cents FROM shop_products WHERE id = ?`, id))
}

// Standing returns a product's place in its category, or [ErrNoProduct].
func (c *Catalog) Standing(ctx context.Context, id int) (Standing, error) {
	return only(query(ctx, c, func(rows *sql.Rows, s *Standing) error { return rows.Scan(&s.Rank, &s.Of) }, `
		SELECT 1 + SUM(other.sold > p.sold), COUNT(*)
		FROM shop_products p JOIN shop_products other ON other.category = p.category
		WHERE p.id = ? GROUP BY p.id`, id))
}

// Reviews returns a product's reviews, the best first.
func (c *Catalog) Reviews(ctx context.Context, id int) ([]Review, error) {
	return query(ctx, c, func(rows *sql.Rows, r *Review) error { return rows.Scan(&r.Stars, &r.Text) },
		`SELECT stars, opinion FROM shop_reviews WHERE product = ? ORDER BY stars DESC, n`, id)
}

// Similar returns the five products of the same category that are nearest in price.
func (c *Catalog) Similar(ctx context.Context, id int) ([]Product, error) {
	return c.products(ctx, `
		SELECT other.id, other.name, other.cents
		FROM shop_products p JOIN shop_products other ON other.category = p.category
		WHERE p.id = ? AND other.id <> p.id ORDER BY ABS(other.cents - p.cents), other.id LIMIT 5`, id)
}

// BestSellers returns the five products that have sold most. It reads the whole table.
func (c *Catalog) BestSellers(ctx context.Context) ([]Product, error) {
	return c.products(ctx, `SELECT id, name, cents FROM shop_products ORDER BY sold DESC, id LIMIT 5`)
}

// SetPrice changes a product's price, or returns [ErrNoProduct].
func (c *Catalog) SetPrice(ctx context.Context, id, cents int) error {
	// MySQL counts changed rows, so the count can't tell a missing product from an equal price.
	if _, err := c.Product(ctx, id); err != nil {
		return err
	}
	if err := c.begin(ctx); err != nil {
		return err
	}
	_, err := c.db.ExecContext(ctx, `UPDATE shop_products SET cents = ? WHERE id = ?`, cents, id)
	return err
}

func (c *Catalog) products(ctx context.Context, statement string, args ...any) ([]Product, error) {
	return query(ctx, c, func(rows *sql.Rows, p *Product) error { return rows.Scan(&p.ID, &p.Name, &p.Cents) }, statement, args...)
}

func query[T any](ctx context.Context, c *Catalog, scan func(*sql.Rows, *T) error, statement string, args ...any) ([]T, error) {
	if err := c.begin(ctx); err != nil {
		return nil, err
	}
	rows, err := c.db.QueryContext(ctx, statement, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		var row T
		if err := scan(rows, &row); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

func only[T any](rows []T, err error) (row T, _ error) {
	switch {
	case err != nil:
		return row, err
	case len(rows) == 0:
		return row, ErrNoProduct
	}
	return rows[0], nil
}
