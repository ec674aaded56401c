package core

import (
	"context"
	"sync"
	"time"
)

const (
	// followInterval is how soon idle streams hear of a change made by another
	// process. Calls and lists do not wait for it: they check for themselves.
	followInterval = 250 * time.Millisecond
	sweepInterval  = time.Minute
)

// Sweep removes, in small pieces, what has expired.
type Sweep func(ctx context.Context, now time.Time) error

// Run does the background work of a serving process until ctx ends.
func (l *Legate) Run(ctx context.Context, more ...Sweep) {
	sweeps := append([]Sweep{
		l.DB.Prune, l.Throttle.Sweep, l.Audit.Sweep, l.Webhooks.Sweep, l.SignIn.Sweep,
		l.Attest.Sweep, l.Accounts.Sweep, l.Registry.Sweep, l.Approvals.Sweep, l.Pairings.Sweep, l.Runs.Sweep,
	}, more...)
	var wg sync.WaitGroup
	for _, loop := range []func(context.Context){l.Vault.Run, l.Webhooks.Run, l.SignIn.Run, l.Pairings.Run, l.Gateway.Run, l.follow} {
		wg.Go(func() { loop(ctx) })
	}
	l.sweep(ctx, sweeps)
	Every(ctx, sweepInterval, func() { l.sweep(ctx, sweeps) })
	wg.Wait()
}

// Every calls fn at each interval until ctx ends.
func Every(ctx context.Context, interval time.Duration, fn func()) {
	for ticks := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			fn()
		}
	}
}

func (l *Legate) follow(ctx context.Context) {
	failing := false
	Every(ctx, followInterval, func() {
		err := l.DB.Feed.CatchUp(ctx)
		switch {
		case err != nil && !failing && ctx.Err() == nil:
			l.Log.Error("the database cannot be read, so every call is refused", "error", err)
		case err == nil && failing:
			l.Log.Info("the database is back")
		}
		failing = err != nil
	})
}

// sweep runs on whichever replica takes the lease first.
func (l *Legate) sweep(ctx context.Context, sweeps []Sweep) {
	if won, _ := l.DB.Lease(ctx, "sweep", sweepInterval-time.Second); won == nil {
		return // another replica has it, or the database is away, which follow reports
	}
	for _, sweep := range sweeps {
		if err := sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			l.Log.Warn("could not remove expired data", "error", err)
		}
	}
}
