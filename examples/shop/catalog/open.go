package catalog

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"

	_ "github.com/go-sql-driver/mysql" // registers "mysql"
	_ "modernc.org/sqlite"             // registers "sqlite"
)

const (
	maxProducts = 100_000
	connections = 32
)

// Config says where the database is. Exactly one of SQLite and MySQL is required.
type Config struct {
	// SQLite is the path of a file, which is made if need be. Processes may share it.
	SQLite string
	// MySQL is a DSN such as "user:password@tcp(127.0.0.1:3306)/shop". The tables that are
	// made there have names that start with "shop_".
	MySQL string
	// Products is how many to fill an empty database with, up to 100,000. Zero means 100,000.
	Products int
}

// Open opens the database, and fills it if it is empty. Close the Catalog when done.
func Open(ctx context.Context, cfg Config) (*Catalog, error) {
	db, err := cfg.connect()
	if err != nil {
		return nil, fmt.Errorf("catalog: %w", err)
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	c := &Catalog{db: db}
	if err := c.prepare(ctx, cmp.Or(cfg.Products, maxProducts)); err != nil {
		return nil, errors.Join(fmt.Errorf("catalog: %w", err), db.Close())
	}
	return c, nil
}

func (cfg Config) connect() (*sql.DB, error) {
	switch {
	case (cfg.SQLite == "") == (cfg.MySQL == ""):
		return nil, errors.New("want exactly one of SQLite and MySQL")
	case cfg.Products < 0 || cfg.Products > maxProducts:
		return nil, fmt.Errorf("field Products is %d: want from 0 to %d", cfg.Products, maxProducts)
	case cfg.MySQL != "":
		return sql.Open("mysql", cfg.MySQL)
	}
	const options = "?_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(normal)"
	return sql.Open("sqlite", "file:"+url.PathEscape(cfg.SQLite)+options)
}

// The statements mean the same to SQLite and to MySQL. The unique constraint is how both
// spell an index inside CREATE TABLE.
var tables = []string{
	`CREATE TABLE IF NOT EXISTS shop_words (n INTEGER PRIMARY KEY, colour TEXT, material TEXT, thing TEXT, opinion TEXT)`,
	`CREATE TABLE IF NOT EXISTS shop_products (
		id INTEGER PRIMARY KEY, category INTEGER, name TEXT, cents INTEGER, sold INTEGER, UNIQUE (category, id))`,
	`CREATE TABLE IF NOT EXISTS shop_reviews (product INTEGER, n INTEGER, stars INTEGER, opinion TEXT, PRIMARY KEY (product, n))`,
}

const (
	insertWords = `INSERT INTO shop_words VALUES
		(0, 'Red', 'wool', 'hat', 'Fell apart in a week.'), (1, 'Blue', 'down', 'jacket', 'Not as pictured.'),
		(2, 'Green', 'fleece', 'scarf', 'Runs small.'), (3, 'Black', 'leather', 'gloves', 'A little stiff.'),
		(4, 'White', 'canvas', 'boots', 'Does the job.'), (5, 'Grey', 'felt', 'socks', 'Fair for the price.'),
		(6, 'Orange', 'nylon', 'backpack', 'Warm and light.'), (7, 'Yellow', 'cotton', 'tent', 'Would buy again.'),
		(8, 'Brown', 'silk', 'blanket', 'Lasted all winter.'), (9, 'Purple', 'tweed', 'vest', 'The best I have owned.')`
	// Five copies of ten rows count to 100,000 without a round trip for each. The inner WHERE
	// only saves time in a smaller catalog.
	insertProducts = `INSERT INTO shop_products
		SELECT i + 1, i - i % 100, CONCAT(words, ' no. ', i + 1), 499 + i * 7919 % 200 * 100, i * 104729 % 99991
		FROM (SELECT a.n * 10000 + b.n * 1000 + c.n * 100 + d.n * 10 + e.n AS i, CONCAT(e.colour, ' ', d.material, ' ', c.thing) AS words
			FROM shop_words a CROSS JOIN shop_words b CROSS JOIN shop_words c CROSS JOIN shop_words d CROSS JOIN shop_words e
			WHERE a.n * 10000 + b.n * 1000 < ?) numbers
		WHERE i < ?`
	insertReviews = `INSERT INTO shop_reviews
		SELECT p.id, k.n, 1 + (w.n - w.n % 2) / 2, w.opinion
		FROM shop_products p CROSS JOIN shop_words k CROSS JOIN shop_words w
		WHERE k.n < 2 AND w.n = (p.sold + 3 * k.n) % 10`
)

func (c *Catalog) prepare(ctx context.Context, products int) error {
	for _, statement := range tables {
		if _, err := c.db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	// If the database has been filled, even this instant by another process, the first
	// insert fails and the count says that all is well.
	filling := c.fill(ctx, products)
	if err := c.db.QueryRowContext(ctx, `SELECT COUNT(*) FROM shop_products`).Scan(&c.size); err != nil || c.size > 0 {
		return err
	}
	return cmp.Or(filling, ErrNoProduct)
}

func (c *Catalog) fill(ctx context.Context, products int) error {
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // fails only after Commit
	if _, err := tx.ExecContext(ctx, insertWords); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, insertProducts, products, products); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, insertReviews); err != nil {
		return err
	}
	return tx.Commit()
}
