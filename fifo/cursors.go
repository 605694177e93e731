package fifo

// Cursors returns how many entries have been taken, and how many committed.
func (p *Producer[T]) Cursors() (tail, head uint64) { return p.w.Cursors() }
