package inspect

import "slices"

// ordinaryHeld is what a subscriber holds in the course of its work: the sample
// in hand and the one before.
const ordinaryHeld = 2

// Assess fills in what publishers' links say of each subscriber, and marks those
// that are slow or hoarding. A snapshot from ipc.Inspect has been through it.
func (s *Snapshot) Assess() {
	byID := make(map[ID]*Subscriber, len(s.Subscribers))
	for i := range s.Subscribers {
		sub := &s.Subscribers[i]
		byID[sub.ID] = sub
		sub.resetAssessment()
	}
	for i := range s.Publishers {
		p := &s.Publishers[i]
		holder := p.MemoryHolder()
		for j := range p.Links {
			l := &p.Links[j]
			if sub := byID[l.Subscriber]; sub != nil {
				blocksLoan := l == holder && p.AwaitingMemory > 0
				causesRefusals := p.Refused.Ongoing && p.Refused.Subscriber == sub.ID
				sub.addLink(l, p.Pool.Budget, blocksLoan || causesRefusals)
			}
		}
	}
	for _, sub := range byID {
		// A queue of one is full whenever it has anything.
		sub.Slow = sub.Slow || sub.Capacity > 1 && sub.Fullest >= sub.Capacity
		sub.Hoarding = sub.Hoarding || sub.Held > ordinaryHeld && sub.Held >= sub.MaxHeld
	}
}

// resetAssessment clears what Assess fills in, so that it can run again.
func (s *Subscriber) resetAssessment() {
	s.QueuedBytes, s.HeldBytes = 0, 0
	s.PoolShare = 0
	s.Slow, s.Hoarding = false, false
	if !s.Responding() {
		s.SubscriberCounts = SubscriberCounts{}
	}
}

// addLink adds what one publisher's link says of the subscriber. If the subscriber starves that
// publisher of memory, it is slow or hoarding according to whether more is queued or held.
func (s *Subscriber) addLink(l *Link, budget int, starves bool) {
	s.QueuedBytes += l.QueuedBytes
	s.HeldBytes += l.HeldBytes
	s.PoolShare = max(s.PoolShare, float64(l.Bytes())/float64(max(budget, 1)))
	s.Slow = s.Slow || l.Blocks() || starves && l.QueuedBytes > l.HeldBytes
	s.Hoarding = s.Hoarding || l.Hoards(budget) || starves && l.QueuedBytes <= l.HeldBytes
	if !s.Responding() {
		s.Waiting += l.Queued
		s.Held += l.Held
		for _, lane := range l.Lanes {
			s.Fullest = max(s.Fullest, lane.Unread())
		}
	}
}

// Bytes returns how much of the pool the link pins.
func (l *Link) Bytes() int { return l.QueuedBytes + l.HeldBytes }

// Blocks reports whether a publish waits for room in the link.
func (l *Link) Blocks() bool {
	return slices.ContainsFunc(l.Lanes, func(lane Lane) bool { return lane.Blocked > 0 })
}

// Hoards reports whether the subscriber holds more than two samples, and with
// them half of a pool's budget.
func (l *Link) Hoards(budget int) bool { return l.Held > ordinaryHeld && 2*l.HeldBytes >= budget }

// VacantGroup returns the required group if calls wait for it to get a member, or nil.
func (p *Publisher) VacantGroup() *Group {
	for i := range p.Groups {
		g := &p.Groups[i]
		if g.Name != p.RequireGroup {
			continue
		}
		membersFull := slices.ContainsFunc(p.Links, func(l Link) bool { return l.Group == g.Name && l.Blocks() })
		publishWaits := g.Blocked > 0 && !membersFull
		loanWaits := g.Members == 0 && g.Orphaned > 0 && p.AwaitingMemory > 0
		if publishWaits || loanWaits {
			return g
		}
	}
	return nil
}

// MemoryHolder returns the link that pins the most of the pool, or nil if the
// publisher's own loans or history take at least as much.
func (p *PublisherCounts) MemoryHolder() (holder *Link) {
	most := max(p.Pool.Loaned, p.Pool.History)
	for i := range p.Links {
		if l := &p.Links[i]; l.Bytes() > most {
			holder, most = l, l.Bytes()
		}
	}
	return holder
}
