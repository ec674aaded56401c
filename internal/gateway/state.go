package gateway

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/legate/legate/internal/store"
	"github.com/legate/legate/internal/wire"
)

// ErrForeignState refuses a requestState that Legate did not seal for this caller and this request.
var ErrForeignState = wire.Errorf(wire.CodeInvalidParams, "requestState was altered, or belongs to another caller or request")

// SpendState lets the requestState with this id be used once, on any replica, until it expires.
func SpendState(ctx context.Context, db *store.DB, id string, expires time.Time) error {
	left := time.Until(expires)
	if left <= 0 {
		return wire.Errorf(wire.CodeInvalidParams, "requestState has expired; make the request again without it")
	}
	// The claim outlasts the state by more than replicas' clocks differ.
	claimed, err := db.Lease(ctx, "state "+id, left+time.Hour)
	if err == nil && claimed == nil {
		return wire.Errorf(wire.CodeInvalidParams, "requestState has been used already")
	}
	return err
}

// seal hands a client a value that only the same owner can bring back.
func seal[T any](g *Gateway, purpose, owner string, value T) string {
	plain, _ := json.Marshal(value) // Its types hold nothing that JSON cannot.
	return g.Vault.Seal(purpose, owner, plain)
}

func unseal[T any](g *Gateway, purpose, owner, sealed string, value *T) bool {
	plain, ok := g.Vault.Unseal(purpose, owner, sealed)
	return ok && json.Unmarshal(plain, value) == nil
}
