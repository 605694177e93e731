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
	if v.first.file != nil {
		w.mem, err = mapFile(v.first.file, start, n, v.first.Options)
	} else {
		w.mem, err = v.walk(start, n)
	}
	return w, err
}

// walk maps n bytes from a page of the file. Without a descriptor, a mapping can start only within another,
// so it gets there in steps that are as long as there is room for.
func (v *View) walk(start, n int) (_ []byte, err error) {
	page, options := os.Getpagesize(), v.first.Options
	from, at := v.current, 0
	leave := func() {
		if at > 0 {
			unmap(from)
		}
	}
	defer leave()
	for step := start + page; start >= at+len(from); {
		last := (len(from) - 1) &^ (page - 1)
		var next []byte
		if next, err = duplicate(from[last:], min(step, start+page-at-last), options); errors.Is(err, unix.ENOMEM) && step > 4*page {
			step = step / 2 &^ (page - 1)
			continue
		} else if err != nil {
			return nil, err
		}
		leave()
		from, at = keepLast(next, page), at+last+len(next)-page
	}
	return duplicate(from[start-at:], n, options)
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
