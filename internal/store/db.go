// Package store opens the database, migrates it and keeps the change log.
//
// Domain packages own their tables and write their SQL once for SQLite and
// PostgreSQL: $1 placeholders, the types TEXT, BIGINT, BOOLEAN and BYTEA, and
// times as Unix milliseconds (see Time).
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // registers the driver
)

// Querier reads from the database or from within a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// DB is an open, migrated database. Reading through it sees committed data only.
type DB struct {
	Querier

	// Feed keeps this process's memory in step with the database.
	Feed *Feed

	readers  *sql.DB
	writer   *sql.DB // on SQLite a single connection; on PostgreSQL the same pool as readers
	postgres bool
	lite     *sqliteWriter // nil on PostgreSQL
}

// IsPostgres reports whether source names a PostgreSQL database rather than a SQLite file.
func IsPostgres(source string) bool {
	return strings.HasPrefix(source, "postgres://") || strings.HasPrefix(source, "postgresql://")
}

// Open opens a PostgreSQL URL or a SQLite file, creating and migrating it as needed.
func Open(ctx context.Context, source string) (*DB, error) {
	open := openSQLite
	if IsPostgres(source) {
		open = openPostgres
	}
	db, err := open(source)
	if err != nil {
		return nil, err
	}
	db.Querier = db.readers
	if err := db.migrate(ctx); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	if db.Feed, err = newFeed(ctx, db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

const (
	sqliteReaders = 4
	postgresConns = 16
)

func openSQLite(path string) (*DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("open database: %w", err)
	}
	// SQLite gives its side files the mode of the main one, so make that private first.
	// Only a new file is opened here: closing a descriptor drops the process's locks on it.
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = f.Close()
	}
	if err != nil && !errors.Is(err, os.ErrExist) {
		return nil, fmt.Errorf("open database: %w", err)
	}
	// busy_timeout comes first so that the others wait for a command running beside the server.
	pragmas := []string{"busy_timeout(10000)", "foreign_keys(ON)", "secure_delete(FAST)"}
	writer, err := sql.Open("sqlite", sqliteDSN(path, append(pragmas, "journal_mode(WAL)", "synchronous(FULL)")))
	if err != nil {
		return nil, fmt.Errorf("open database: %w", err)
	}
	writer.SetMaxOpenConns(1)
	readers, err := sql.Open("sqlite", sqliteDSN(path, append(pragmas, "query_only(ON)")))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open database: %w", err), writer.Close())
	}
	readers.SetMaxOpenConns(sqliteReaders)
	readers.SetMaxIdleConns(sqliteReaders)
	return &DB{readers: readers, writer: writer, lite: newSQLiteWriter(writer)}, nil
}

func sqliteDSN(path string, pragmas []string) string {
	u := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: url.Values{"_pragma": pragmas, "_txlock": {"immediate"}}.Encode(),
	}
	return u.String()
}

func openPostgres(source string) (*DB, error) {
	cfg, err := pgx.ParseConfig(source)
	if err != nil {
		// The parser's error quotes the address, which may hold a password.
		return nil, errors.New("open database: the PostgreSQL address is not valid; write it as postgres://user:password@host/name")
	}
	pool := stdlib.OpenDB(*cfg, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		// An acknowledged commit must survive a crash, whatever the server's default.
		_, err := conn.Exec(ctx, `SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`)
		return err
	}))
	pool.SetMaxOpenConns(postgresConns)
	pool.SetMaxIdleConns(postgresConns)
	return &DB{readers: pool, writer: pool, postgres: true}, nil
}

// Postgres reports whether the database is PostgreSQL, and so may be shared by replicas.
func (db *DB) Postgres() bool { return db.postgres }

// Close closes the database.
func (db *DB) Close() error { return errors.Join(db.readers.Close(), db.writer.Close()) }
