package fanin

import (
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
)

// poolMapper maps the parts of a pool that the sample being taken refers to.
//
// Each link has a view of the start of its pool, which grows as samples lie further on. If the
// process is short of address space, a range beyond the view gets a window of its own instead. If
// even that fails, the views of the pools of which nothing is held are shrunk to make room.
type poolMapper struct {
	// windows is those mapped for the front that is being taken. They go to its record, or are closed.
	windows []mapping.Window
	links   *Links
}

// runEnd returns how far into the pool any entry of a run could reach, however corrupt that entry.
func runEnd(header *link.RunHeader) uint64 {
	return header.Offset + link.MaxRun*uint64(header.Stride)*link.Unit + link.MaxEntrySize
}

// mapFront maps the topic, the envelope and the payload of a lane's front, and tries to map the rest
// of its run if that may continue. It skips a range that lies outside the pool, since the front may
// be a torn copy, and is checked only once it has been taken.
func (m *poolMapper) mapFront(ln *Lane, payloadStart, payloadBytes uint64, mayContinue bool) error {
	l, header := ln.link, &ln.front.Run
	m.closeWindows()
	if mayContinue {
		l.growView(runEnd(header)) // if that fails, each sample is taken by itself
	}
	topic := ln.front.Entry.Topic()
	_, slowBits := cachedTopic(ln.topics.byNumber, topic)
	if slowBits != 0 && topic != link.DefaultTopic && topic != link.TopicInEnvelope {
		if err := m.mapCell(l, topic); err != nil {
			return err
		}
	}
	if header.EnvelopeSize != 0 {
		start, n := l.envelopeRange(header)
		if err := m.mapRange(l, start, n); err != nil {
			return err
		}
	}
	return m.mapRange(l, payloadStart, payloadBytes)
}

// mapCell maps the dictionary's directory, and then the topic that starts at a cell.
func (m *poolMapper) mapCell(l *Link, cell uint32) error {
	if err := m.mapRange(l, l.arenaAt, link.ChunkBytes); err != nil {
		return err
	}
	start, n := m.findCell(l, cell)
	return m.mapRange(l, start, n)
}

// findCell returns the range of the pool from a cell of the dictionary to the end of its chunk.
// The range is empty if the directory is not mapped.
func (m *poolMapper) findCell(l *Link, cell uint32) (start, n uint64) {
	directory := m.slice(l, l.arenaAt, link.ChunkBytes)
	if directory == nil {
		return 0, 0
	}
	start, n = link.FindCell(directory, cell)
	return l.arenaAt + start, n
}

// mapRange maps a range of a pool, in the view or in a window. On failure it closes all windows.
func (m *poolMapper) mapRange(l *Link, start, n uint64) error {
	if !l.inPool(start, n) {
		return nil
	}
	inView := l.growView(start + n)
	if inView {
		return nil
	}
	window, err := l.receiver.Pool.Window(int(start), int(n))
	if err != nil {
		shrunk := m.shrinkIdleViews(l)
		if shrunk {
			window, err = l.receiver.Pool.Window(int(start), int(n))
		}
	}
	if err != nil {
		m.closeWindows()
		return err
	}
	m.windows = append(m.windows, window)
	return nil
}

// slice returns a range of a pool from the view or a window, or nil if it is not mapped.
func (m *poolMapper) slice(l *Link, start, n uint64) []byte {
	if mapped := uint64(len(l.pool)); start <= mapped && n <= mapped-start {
		return l.pool[start:][:n:n]
	}
	for _, window := range m.windows {
		if memory := window.Slice(int(start), int(n)); l.inPool(start, n) && memory != nil {
			return memory
		}
	}
	return nil
}

// takeWindows hands over the windows of a front that has been taken.
func (m *poolMapper) takeWindows() []mapping.Window {
	windows := m.windows
	m.windows = nil
	return windows
}

// closeWindows unmaps the windows of a front that has not been taken.
func (m *poolMapper) closeWindows() {
	closeAll(m.windows)
	m.windows = nil
}

func closeAll(windows []mapping.Window) {
	for _, window := range windows {
		window.Close()
	}
}

// shrinkIdleViews returns the views of all pools of which nothing is held to their first size, but
// for one link's. It reports whether any has shrunk. No run may be open.
func (m *poolMapper) shrinkIdleViews(except *Link) (anyShrunk bool) {
	for _, l := range m.links.all {
		if l == except || l.held > 0 {
			continue
		}
		shrunk := l.receiver.Pool.Shrink()
		if shrunk {
			anyShrunk = true
			l.pool = l.receiver.Pool.Bytes()
			l.forgetTopics() // a topic that is cached is taken to be mapped
		}
	}
	return anyShrunk
}
