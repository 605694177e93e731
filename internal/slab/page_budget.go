package slab

// pageSource says which pages a loan may take.
type pageSource bool

const (
	residentPages pageSource = false // only those that take memory already
	anyPages      pageSource = true
)

// pageBudget is a pool's share of its arena. A fixed pool has only the limit.
type pageBudget struct {
	arena   *Arena
	limit   int   // in bytes
	used    int   // bytes of the pages that the pool has
	growErr error // why the arena could not grow for the last loan
}

func (b *pageBudget) hasRoom(bytes int) bool { return b.used+bytes <= b.limit }

// take gets adjacent pages from the arena, resident ones if it can. It does not check the limit.
func (b *pageBudget) take(bytes int, source pageSource) (offset int, ok bool) {
	count := int32(bytes / PageSize)
	pages, ok := b.arena.takeResident(count)
	if !ok && source == anyPages {
		pages, b.growErr = b.arena.takeAny(count)
		ok = b.growErr == nil
	}
	if !ok {
		return 0, false
	}
	b.used += bytes
	return int(pages.first) * PageSize, true
}

// give returns pages to the arena.
func (b *pageBudget) give(offset, bytes int) {
	b.used -= bytes
	b.arena.give(extentOf(offset, bytes))
}
