package slab

import "slices"

// extent is a range of pages.
type extent struct{ first, count int32 }

func (r extent) end() int32 { return r.first + r.count }

// extentOf returns the pages of a range of bytes that is aligned to pages.
func extentOf(offset, bytes int) extent {
	return extent{int32(offset / PageSize), int32(bytes / PageSize)}
}

// extents is a set of pages. Its ranges are never adjacent, and the highest comes
// first, so that the busy end is cheap to edit.
type extents []extent

// below returns the index of the highest range that starts below a page.
func (s extents) below(page int32) int {
	low, high := 0, len(s)
	for low < high {
		if middle := (low + high) / 2; s[middle].first < page {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

// add puts a range into the set, which must have none of its pages.
func (s *extents) add(r extent) {
	list := *s
	i := list.below(r.first)
	joinsAbove := i > 0 && list[i-1].first == r.end()
	joinsBelow := i < len(list) && list[i].end() == r.first
	switch {
	case joinsAbove && joinsBelow:
		list[i-1] = extent{list[i].first, list[i].count + r.count + list[i-1].count}
		*s = slices.Delete(list, i, i+1)
	case joinsAbove:
		list[i-1] = extent{r.first, r.count + list[i-1].count}
	case joinsBelow:
		list[i].count += r.count
	default:
		*s = slices.Insert(list, i, r)
	}
}

// remove takes out whatever pages of a range the set has, and returns their number.
func (s *extents) remove(r extent) (removed int32) {
	list := *s
	from := list.below(r.end())
	to := from
	for ; to < len(list) && list[to].end() > r.first; to++ {
		removed += min(list[to].end(), r.end()) - max(list[to].first, r.first)
	}
	if from == to {
		return 0
	}
	rest := make([]extent, 0, 2)
	if highest := list[from]; highest.end() > r.end() {
		rest = append(rest, extent{r.end(), highest.end() - r.end()})
	}
	if lowest := list[to-1]; lowest.first < r.first {
		rest = append(rest, extent{lowest.first, r.first - lowest.first})
	}
	*s = slices.Replace(list, from, to, rest...)
	return removed
}

// take removes the start of the lowest range that has count pages.
func (s *extents) take(count int32) (extent, bool) {
	list := *s
	for i := len(list) - 1; i >= 0; i-- {
		if r := &list[i]; r.count >= count {
			taken := extent{r.first, count}
			r.first += count
			r.count -= count
			if r.count == 0 {
				*s = slices.Delete(list, i, i+1)
			}
			return taken, true
		}
	}
	return extent{}, false
}

// firstFit returns the lowest count adjacent pages that two disjoint sets have between them.
func firstFit(a, b extents, count int32) (extent, bool) {
	var joined extent
	for len(a)+len(b) > 0 {
		if len(a) == 0 || len(b) > 0 && b[len(b)-1].first < a[len(a)-1].first {
			a, b = b, a
		}
		next := a[len(a)-1]
		a = a[:len(a)-1]
		if next.first == joined.end() {
			joined.count += next.count
		} else {
			joined = next
		}
		if joined.count >= count {
			return extent{joined.first, count}, true
		}
	}
	return extent{}, false
}
