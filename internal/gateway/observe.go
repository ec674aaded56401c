package gateway

import (
	"errors"

	"github.com/legate/legate/internal/audit"
	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/catalog"
	"github.com/legate/legate/internal/fault"
	"github.com/legate/legate/internal/telemetry"
)

func watched(conn *catalog.Connection) telemetry.Target {
	if conn == nil {
		return telemetry.Target{}
	}
	return telemetry.Target{Connection: conn.Name, Personal: conn.Place.Level == caller.LevelUser}
}

// observed ends the metrics and spans of a call.
func (c *call) observed(outcome audit.Outcome) {
	target := watched(c.conn)
	if c.item != nil && c.isTool() {
		target.Tool = c.item.Name
	}
	c.watch.End(target, outcome)
}

// unadmitted is the outcome of a call that ended before it had a record.
func unadmitted(err, abandoned error) audit.Outcome {
	switch {
	case abandoned != nil:
		return audit.Cancelled
	case errors.Is(err, fault.Unauthenticated):
		return audit.Refused
	}
	return telemetry.Unrecorded
}

// States yields every connection and its State, for the metrics.
func (g *Gateway) States(yield func(telemetry.Target, string) bool) {
	for _, conn := range g.Catalog.All() {
		if !yield(watched(conn), string(g.Health(conn).State)) {
			return
		}
	}
}
