package pool

import (
	"cmp"
	"slices"
)

// extent is a range of pages.
type extent struct{ first, count int32 }

func (r extent) end() int32 { return r.first + r.count }

// pages hands out extents, lowest first.
type pages struct {
	free    []extent // never adjacent; highest first, so that the busy end is cheap to edit
	touched int32    // the high-water mark
	used    int32
}

// take returns the first page of the lowest free extent of count pages. Unless it
// may grow, the extent must lie below the high-water mark.
func (p *pages) take(count int32, grow bool) (int32, bool) {
	for i := len(p.free) - 1; i >= 0; i-- {
		r := &p.free[i]
		if r.count < count {
			continue
		}
		first := r.first
		if !grow && first+count > p.touched {
			break
		}
		p.touched, p.used = max(p.touched, first+count), p.used+count
		if r.first, r.count = first+count, r.count-count; r.count == 0 {
			p.free = slices.Delete(p.free, i, i+1)
		}
		return first, true
	}
	return 0, false
}

func (p *pages) give(r extent) {
	p.used -= r.count
	i, _ := slices.BinarySearchFunc(p.free, r.first, func(f extent, first int32) int {
		return cmp.Compare(first, f.first)
	})
	joinsAbove := i > 0 && p.free[i-1].first == r.end()
	joinsBelow := i < len(p.free) && p.free[i].end() == r.first
	switch {
	case joinsAbove && joinsBelow:
		p.free[i-1] = extent{p.free[i].first, p.free[i].count + r.count + p.free[i-1].count}
		p.free = slices.Delete(p.free, i, i+1)
	case joinsAbove:
		p.free[i-1] = extent{r.first, r.count + p.free[i-1].count}
	case joinsBelow:
		p.free[i].count += r.count
	default:
		p.free = slices.Insert(p.free, i, r)
	}
}
