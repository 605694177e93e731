package inspect

import (
	"iter"
	"slices"
	"strings"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// Pairs yields each publisher with each subscriber that it matches. It goes by
// declarations, so it covers stopped processes. The publisher behind Session.Put
// is paired only with the subscribers that it has sent something to.
func (s *Snapshot) Pairs() iter.Seq2[*Publisher, *Subscriber] {
	return func(yield func(*Publisher, *Subscriber) bool) {
		index := indexSubscribers(s.Subscribers)
		for i := range s.Publishers {
			p := &s.Publishers[i]
			for _, j := range index.candidates(p.Key) {
				sub := &s.Subscribers[j]
				if !p.reaches(sub) {
					continue
				}
				if !yield(p, sub) {
					return
				}
			}
		}
	}
}

// subscriberIndex spares Pairs from comparing every publisher with every subscriber. It holds
// positions in a snapshot's Subscribers.
type subscriberIndex struct {
	all   []int
	wild  []int            // those with a wildcard in any of their keys
	byKey map[string][]int // the others, under each of their keys
}

func indexSubscribers(subscribers []Subscriber) subscriberIndex {
	index := subscriberIndex{byKey: map[string][]int{}}
	for i, sub := range subscribers {
		index.all = append(index.all, i)
		if slices.ContainsFunc(sub.Keys, func(key string) bool { return !keyexpr.IsConcrete(key) }) {
			index.wild = append(index.wild, i)
			continue
		}
		for _, key := range sub.Keys {
			index.byKey[key] = append(index.byKey[key], i)
		}
	}
	return index
}

// candidates returns the subscribers that may match a publisher's key.
func (x *subscriberIndex) candidates(key string) []int {
	if !keyexpr.IsConcrete(key) {
		return x.all
	}
	return slices.Concat(x.byKey[key], x.wild)
}

// reaches reports whether the publisher's samples can go to a subscriber.
func (p *Publisher) reaches(s *Subscriber) bool {
	if p.Put {
		return p.LinkTo(s.ID) != nil
	}
	barred := SessionLocal // the locality that rules this pair out
	if p.Session == s.Session {
		barred = Remote
	}
	return p.Locality != barred && s.Locality != barred && s.wants(p.Key)
}

// wants reports whether any of the subscriber's keys meets an expression.
func (s *Subscriber) wants(expr string) bool {
	return slices.ContainsFunc(s.Keys, func(key string) bool { return keyexpr.Intersects(key, expr) })
}

// LinkTo returns the publisher's open link to a subscriber, or nil.
func (p *PublisherCounts) LinkTo(subscriber ID) *Link {
	for i := range p.Links {
		if l := &p.Links[i]; l.Subscriber == subscriber && l.State == Open {
			return l
		}
	}
	return nil
}

// Accepts reports whether an encoding is what the subscriber expects, if it
// expects any. What follows a semicolon does not count.
func (s *SubscriberCounts) Accepts(encoding string) bool {
	want, _, _ := strings.Cut(s.ExpectedEncoding, ";")
	got, _, _ := strings.Cut(encoding, ";")
	return s.ExpectedEncoding == "" || got == want
}

// Select returns the endpoints whose keys meet a canonical key expression, with
// their sessions and those whose keys are unknown. It shares memory with s.
func (s *Snapshot) Select(expr string) *Snapshot {
	part := *s
	sessions, subscribers := map[string]bool{}, map[ID]bool{}
	part.Subscribers = filter(s.Subscribers, func(sub *Subscriber) bool { return sub.wants(expr) })
	for _, sub := range part.Subscribers {
		sessions[sub.Session] = true
		subscribers[sub.ID] = true
	}
	part.Publishers = filter(s.Publishers, func(p *Publisher) bool {
		if p.Put && expr != p.Key {
			return slices.ContainsFunc(p.Links, func(l Link) bool { return subscribers[l.Subscriber] })
		}
		return keyexpr.Intersects(p.Key, expr)
	})
	for _, p := range part.Publishers {
		sessions[p.Session] = true
	}
	part.Sessions = filter(s.Sessions, func(one *Session) bool { return sessions[one.Session] || one.Problem != "" })
	return &part
}

// filter returns copies of the items to keep. It never returns nil, which JSON would show as null.
func filter[T any](items []T, keep func(*T) bool) []T {
	kept := []T{}
	for i := range items {
		if keep(&items[i]) {
			kept = append(kept, items[i])
		}
	}
	return kept
}
