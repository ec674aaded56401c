package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	usualGCPercent = 100
	// busyHeadroom is how much garbage a busy server may make between collections.
	busyHeadroom = 14 << 20
	// idleGap is the time between collections above which a server is not busy.
	idleGap = 2 * time.Second
)

// paceCollector gives a busy server room between collections. Its live heap is a
// few megabytes, so by default it would collect every few hundred calls and spend
// a tenth of its time on that. An idle one keeps the default, and stays small.
// GOGC or GOMEMLIMIT, if set, is left to decide.
func paceCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		afterCollection(time.Time{})
	}
}

func afterCollection(previous time.Time) {
	runtime.AddCleanup(new(*byte), func(previous time.Time) {
		percent := usualGCPercent
		if time.Since(previous) < idleGap {
			live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
			metrics.Read(live)
			// The percentage also scales the runtime's least heap, which is 4 MiB.
			percent = max(percent, int(100*busyHeadroom/max(live[0].Value.Uint64(), 4<<20)))
		}
		debug.SetGCPercent(percent)
		afterCollection(time.Now())
	}, previous)
}
