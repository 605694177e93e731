package fanin

import (
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Remember makes Knows also count publishers whose links are retired from now
// on, until Forget.
func (q *Queue) Remember() { q.departed = map[uint64]bool{} }

// Forget ends Remember.
func (q *Queue) Forget() { q.departed = nil }

// Knows reports whether Publishers has a source, or has had it since Remember.
func (q *Queue) Knows(source uint64) bool {
	return q.departed[source] || slices.ContainsFunc(q.buckets[link.FlagBucket(source)], func(l *Link) bool {
		return l.receiver.Hello.Source == source && l.counts()
	})
}

// counts is false for a link that has finished while its publisher goes on.
func (l *Link) counts() bool { return !l.finished || l.cause != 0 || l.suspended }
