package testkit

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
)

// Log captures what a logger writes. The zero value is empty, and its methods
// are safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

// Logger returns a logger that writes to l in slog's text format.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

// Write implements [io.Writer].
func (l *Log) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

// String returns all that has been logged so far.
func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Count returns how often a phrase has been logged so far.
func (l *Log) Count(phrase string) int { return strings.Count(l.String(), phrase) }

// Await waits until every phrase has been logged, and stops the test if one never is.
func (l *Log) Await(t testing.TB, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !poll(func() bool { return l.Count(phrase) > 0 }) {
			t.Fatalf("the log does not mention %q:\n%s", phrase, l)
		}
	}
}
