package observe

import "github.com/samepage-ipc/samepage/ipc/inspect"

// An Index holds a snapshot's endpoints by ID.
type Index struct {
	Publishers  map[inspect.ID]*inspect.Publisher
	Subscribers map[inspect.ID]*inspect.Subscriber
}

// NewIndex returns an index that points into the snapshot.
func NewIndex(s *inspect.Snapshot) Index {
	index := Index{
		Publishers:  map[inspect.ID]*inspect.Publisher{},
		Subscribers: map[inspect.ID]*inspect.Subscriber{},
	}
	for i := range s.Publishers {
		index.Publishers[s.Publishers[i].ID] = &s.Publishers[i]
	}
	for i := range s.Subscribers {
		index.Subscribers[s.Subscribers[i].ID] = &s.Subscribers[i]
	}
	return index
}

// Starved reports whether a publisher is being refused loans now, or has been since an
// earlier snapshot. before is nil if the publisher was not in that one.
func Starved(before, now *inspect.Publisher) bool {
	if now.Refused.Ongoing {
		return true
	}
	return before != nil && before.Responding() && now.Refused.Count > before.Refused.Count
}
