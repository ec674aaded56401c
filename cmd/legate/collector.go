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
	// Between collections, a busy server may make twice as much garbage as it has
	// live data: at least leastHeadroom, and only while its heap stays within roomyHeap.
	leastHeadroom = 14 << 20
	roomyHeap     = 288 << 20
	// idleGap is the time between collections above which a server is not busy.
	idleGap = 10 * time.Second
)

// paceCollector gives a busy server room between collections. By default it
// would spend over a tenth of its time on them. An idle one keeps the default, and stays small.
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
			percent = busyGCPercent()
		}
		debug.SetGCPercent(percent)
		afterCollection(time.Now())
	}, previous)
}

func busyGCPercent() int {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	// The percentage also scales the runtime's least heap, which is 4 MiB.
	live := max(int64(sample[0].Value.Uint64()), 4<<20)
	headroom := max(leastHeadroom, min(2*live, roomyHeap-live))
	return max(usualGCPercent, int(100*headroom/live))
}
