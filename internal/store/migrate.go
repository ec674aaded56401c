package store

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

//go:embed migrations/*.sql
var migrations embed.FS

// migrate brings the schema up to date, and refuses one written by a later Legate.
func (db *DB) migrate(ctx context.Context) error {
	provider, err := db.migrator(ctx)
	if err != nil {
		return fmt.Errorf("open database: %w", err)
	}
	current, target, err := provider.GetVersions(ctx)
	if err == nil && current == target {
		return nil
	}
	if err == nil && current > target {
		return fmt.Errorf("the database has schema version %d, but this Legate knows only up to %d: upgrade Legate (the database was not changed)", current, target)
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("migrate database: %w", err)
	}
	return nil
}

func (db *DB) migrator(ctx context.Context) (*goose.Provider, error) {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return nil, err
	}
	if !db.postgres {
		return goose.NewProvider(goose.DialectSQLite3, db.writer, files)
	}
	var id int64
	if err := db.QueryRowContext(ctx, `SELECT hashtext('legate migrate ' || current_schema())`).Scan(&id); err != nil {
		return nil, err
	}
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockID(id), lock.WithLockTimeout(1, 600))
	if err != nil {
		return nil, err
	}
	return goose.NewProvider(goose.DialectPostgres, db.writer, files, goose.WithSessionLocker(locker))
}
