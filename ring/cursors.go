package ring

// Cursors returns how many entries have been taken or evicted, and how many committed.
func (p *Producer[T]) Cursors() (tail, head uint64) { return p.w.Cursors() }

// Observe returns what [Consumer.Len] and then [Consumer.Missed] would, and
// leaves an earlier Peek as it was.
func (c *Consumer[T]) Observe() (unread int, missed uint64) {
	tail, unread := c.r.Observe()
	return unread, tail - c.taken()
}
