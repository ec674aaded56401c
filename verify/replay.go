package verify

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"
)

// Replay remembers which tokens were used. A server with several replicas needs
// one that they share, such as a table with a unique key or Redis's SET NX.
type Replay interface {
	// Spend reports whether jti is new, and remembers it for at least ttl.
	Spend(ctx context.Context, jti string, ttl time.Duration) (first bool, err error)
}

// NewReplayCache returns a Replay within this process's memory. It remembers up
// to size unexpired tokens, and fails rather than forget one early.
func NewReplayCache(size int) Replay {
	return &replayCache{size: size, spent: map[string]time.Time{}}
}

type replayCache struct {
	size int

	mu    sync.Mutex
	spent map[string]time.Time // until when
	swept time.Time
}

func (c *replayCache) Spend(_ context.Context, jti string, ttl time.Duration) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, seen := c.spent[jti]; seen {
		return false, nil
	}
	now := time.Now()
	if len(c.spent) >= c.size && now.Sub(c.swept) >= time.Second {
		maps.DeleteFunc(c.spent, func(_ string, until time.Time) bool { return now.After(until) })
		c.swept = now
	}
	if len(c.spent) >= c.size {
		return false, errors.New("the replay cache is full")
	}
	c.spent[jti] = now.Add(ttl)
	return true, nil
}
