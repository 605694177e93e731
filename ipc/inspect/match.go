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
		var all, wild []int
		exact := map[string][]int{}
		for i, sub := range s.Subscribers {
			all = append(all, i)
			if slices.ContainsFunc(sub.Keys, func(key string) bool { return !keyexpr.IsConcrete(key) }) {
				wild = append(wild, i)
				continue
			}
			for _, key := range sub.Keys {
				exact[key] = append(exact[key], i)
			}
		}
		for i := range s.Publishers {
			p, candidates := &s.Publishers[i], all
			if keyexpr.IsConcrete(p.Key) {
				candidates = slices.Concat(exact[p.Key], wild)
			}
			for _, j := range candidates {
				if sub := &s.Subscribers[j]; p.reaches(sub) && !yield(p, sub) {
					return
				}
			}
		}
	}
}

func (p *Publisher) reaches(s *Subscriber) bool {
	if p.Put {
		return p.LinkTo(s.ID) != nil
	}
	barred := SessionLocal
	if p.Session == s.Session {
		barred = Remote
	}
	return p.Locality != barred && s.Locality != barred && s.wants(p.Key)
}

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
		sessions[sub.Session], subscribers[sub.ID] = true, true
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

func filter[T any](items []T, keep func(*T) bool) []T {
	kept := []T{}
	for i := range items {
		if keep(&items[i]) {
			kept = append(kept, items[i])
		}
	}
	return kept
}
