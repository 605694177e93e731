package ipc

import (
	"maps"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/report"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/shm"
)

// maxInspectors bounds the descriptors that one round of answers takes.
const maxInspectors = 32

// heardInspector needs the session's lock. Its caller may be a publish or a
// receive that is catching up, so the work is left to another goroutine.
func (s *Session) heardInspector(bool) {
	if !s.answering {
		s.answering = true
		s.background.Go(s.answer)
	}
}

// answer sends one report to all the inspectors that wait, until none does.
func (s *Session) answer() {
	for {
		s.mu.Lock()
		inspectors := s.acceptInspectors()
		if s.answering = len(inspectors) > 0; !s.answering {
			s.mu.Unlock()
			return
		}
		publishers, subscribers := slices.Collect(maps.Values(s.publishers)), slices.Collect(maps.Values(s.subscribers))
		s.mu.Unlock()

		r := report.Report{
			Publishers:  make(map[inspect.ID]inspect.PublisherCounts, len(publishers)),
			Subscribers: make(map[inspect.ID]inspect.SubscriberCounts, len(subscribers)),
		}
		for _, p := range publishers {
			if counts, open := p.counts(); open {
				r.Publishers[inspect.ID(p.claim.ID)] = counts
			}
		}
		for _, sub := range subscribers {
			r.Subscribers[inspect.ID(sub.declaration.ID)] = sub.counts()
		}
		_ = r.Send(inspectors) // in a shortage they find the session not responding
		for _, conn := range inspectors {
			conn.Close()
		}
	}
}

func (s *Session) acceptInspectors() (inspectors []*socket.Conn) {
	for !s.closed && len(inspectors) < maxInspectors {
		conn, err := s.entry().Inquiries.Accept()
		if err != nil {
			break
		}
		inspectors = append(inspectors, conn)
	}
	return inspectors
}

func (p *Publisher) counts() (counts inspect.PublisherCounts, open bool) {
	p.gate.Lock()
	if p.out.Closed() {
		p.gate.Unlock()
		return counts, false
	}
	counts = p.out.Report()
	counts.Encoding, counts.AwaitingMemory = p.encoding, p.borrowers
	file := p.out.File()
	p.gate.Unlock()

	info, err := file.Stat() // fails once the publisher has closed
	if err == nil {
		counts.Pool.Resident = shm.Resident(info)
	}
	return counts, err == nil
}

func (s *Subscriber) counts() inspect.SubscriberCounts {
	s.gate.Lock()
	defer s.gate.Unlock()
	counts := s.queue.Counts()
	counts.Missed += s.missedUnlinked()
	counts.ExpectedEncoding = s.expectedEncoding
	return counts
}
