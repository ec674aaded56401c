package gateway

import (
	"fmt"
	"sync"

	"github.com/legate/legate/internal/config"
	"github.com/legate/legate/internal/wire"
)

// inFlight counts the calls under way, by credential and by connection.
type inFlight struct {
	mu     sync.Mutex
	counts map[string]int
}

// acquire makes room for a call, unless it has some already.
func (f *inFlight) acquire(c *call, limits *config.Limits) error {
	if c.slots != nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.counts[c.caller.Credential] >= limits.CallsPerCaller {
		return busy("this caller", "calls_per_caller", limits.CallsPerCaller)
	}
	if f.counts[c.conn.ID] >= limits.CallsPerConnection {
		return busy("the connection "+c.conn.Name, "calls_per_connection", limits.CallsPerConnection)
	}
	c.slots = []string{c.caller.Credential, c.conn.ID}
	for _, key := range c.slots {
		f.counts[key]++
	}
	return nil
}

func (f *inFlight) release(c *call) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, key := range c.slots {
		if f.counts[key]--; f.counts[key] == 0 {
			delete(f.counts, key)
		}
	}
}

func busy(who, limit string, n int) *refusal {
	return &refusal{
		status: "too_many_calls", retry: true, facts: wire.Object{{Name: "limit", Value: wire.Quote(limit)}},
		words: fmt.Sprintf("Too many calls in flight: the limit for %s is %d (limits.%s). Retry when one has finished.", who, n, limit),
	}
}
