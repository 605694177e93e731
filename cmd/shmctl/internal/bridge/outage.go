package bridge

import (
	"sync"
	"time"
)

// Outages sums up the times that a bridge had no connection. What plain clients sent
// meanwhile cannot be counted.
type Outages struct {
	Count   int
	Total   time.Duration
	Ongoing bool
}

// outageLog records outages. It is safe for concurrent use.
type outageLog struct {
	mu      sync.Mutex
	outages Outages   // its Total leaves out the ongoing one
	began   time.Time // when the ongoing one did
}

// begin starts an outage, unless one is ongoing.
func (l *outageLog) begin() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.outages.Ongoing {
		l.outages.Count++
		l.outages.Ongoing = true
		l.began = time.Now()
	}
}

// end finishes the ongoing outage, and returns its length.
func (l *outageLog) end() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	length := l.ongoingLength()
	l.outages.Total += length
	l.outages.Ongoing = false
	return length
}

// snapshot returns the outages so far, the ongoing one included.
func (l *outageLog) snapshot() Outages {
	l.mu.Lock()
	defer l.mu.Unlock()
	outages := l.outages
	outages.Total += l.ongoingLength()
	return outages
}

// ongoingLength returns how long the ongoing outage has lasted, or 0. The caller holds l.mu.
func (l *outageLog) ongoingLength() time.Duration {
	if !l.outages.Ongoing {
		return 0
	}
	return time.Since(l.began).Round(time.Millisecond)
}
