package mapping

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/shm"
)

// Window is a mapping of one range of a segment, for a process that has no room for a view that reaches it.
type Window struct {
	mem    []byte
	offset int // of mem in the segment's memory
}

// Window maps n bytes from an offset, which must lie in the segment.
func (v *View) Window(offset, n int) (w Window, err error) {
	start := (shm.HeaderSize + offset) &^ (os.Getpagesize() - 1)
	w.offset = start - shm.HeaderSize
	n += offset - w.offset
	if v.base.file != nil {
		w.mem, err = mapFile(v.base.file, start, n, v.base.Options)
	} else {
		w.mem, err = v.walk(start, n)
	}
	return w, err
}

// walk maps n bytes from the page at start in the file. Without a descriptor, a mapping can start only
// within another. So it gets there by stepping stones: it maps as far as there is room for, unmaps all
// but the last page, and goes on from that.
func (v *View) walk(start, n int) ([]byte, error) {
	page, options := os.Getpagesize(), v.base.Options
	stone, stoneAt := v.current, 0
	leaveStone := func() {
		if stoneAt > 0 { // the first is the view itself
			unmap(stone)
		}
	}
	defer leaveStone()
	step := start + page
	for start >= stoneAt+len(stone) {
		lastPage := (len(stone) - 1) &^ (page - 1)
		next, err := duplicate(stone[lastPage:], min(step, start+page-stoneAt-lastPage), options)
		if errors.Is(err, unix.ENOMEM) && step > 4*page {
			step = step / 2 &^ (page - 1)
			continue
		}
		if err != nil {
			return nil, err
		}
		leaveStone()
		stoneAt += lastPage + len(next) - page
		stone = keepLast(next, page)
	}
	return duplicate(stone[start-stoneAt:], n, options)
}

// Slice returns n bytes from an offset in the segment, or nil if the window lacks any.
func (w Window) Slice(offset, n int) []byte {
	if offset < w.offset || offset+n > w.offset+len(w.mem) || w.mem == nil {
		return nil
	}
	return w.mem[offset-w.offset:][:n:n]
}

// Close unmaps the window.
func (w Window) Close() { unmap(w.mem) }
