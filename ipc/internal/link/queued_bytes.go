package link

// A link that waits for a stopped subscriber keeps its pool alive, even after the publisher has
// gone. To bound that memory, publishers add what their links keep alive to the Ring's miss
// counter. The sum starts again from zero at each heartbeat of the Ring's session.

// MaxQueuedBytes bounds the memory that links keep alive for a Ring while its session does not run.
const MaxQueuedBytes = 256 << 20

// SetQueuedBytes sets this link's part of the sum. It does nothing, and returns false, once the
// subscriber's session has run since the link was made.
func (s *Sender) SetQueuedBytes(bytes int) bool {
	if s.peer.Heartbeats() != s.heartbeats {
		return false
	}
	s.misses.AddQueuedBytes(s.heartbeats, bytes-s.queuedBytes)
	s.queuedBytes = bytes
	return true
}

// SetFinalQueuedBytes sets this link's part of the sum as its publisher closes, whether or not the
// session has run. It returns how many bytes the link may keep if the subscriber is stopped.
func (s *Sender) SetFinalQueuedBytes(bytes int) (allowance int) {
	counted := s.SetQueuedBytes(bytes)
	if !counted { // the sum has started again
		s.heartbeats = s.peer.Heartbeats()
		s.queuedBytes = 0
		s.SetQueuedBytes(bytes)
	}
	s.peer.ExpectHeartbeat(s.heartbeats)
	others := s.misses.QueuedBytes(s.heartbeats) - bytes
	return max(MaxQueuedBytes-others, 0)
}

// SubscriberStopped waits for the next heartbeat of the subscriber's session, and reports whether
// it is overdue. Call [Sender.SetFinalQueuedBytes] and wake the session first.
func (s *Sender) SubscriberStopped() bool {
	return !s.peer.AwaitOwner(func() bool { return s.peer.Heartbeats() != s.heartbeats })
}
