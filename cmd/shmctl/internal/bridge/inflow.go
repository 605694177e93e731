package bridge

import "github.com/samepage-ipc/samepage/ipc"

// maxFlows bounds the flows that an importer remembers.
const maxFlows = 32768

// inFlow is a flow as an importer knows it.
type inFlow struct {
	id     flowID
	path   string
	key    string
	wanted bool // Config.In matches its key
	ended  bool // it is remembered only to recognize repeats

	next             uint64      // the number of the sample that is due
	missedHeartbeats int         // since its last message
	partial          *reassembly // the sample that is due, if some of its parts have come

	// For inFlows.
	burst string // the name of the burst whose messages may follow, if any
	tag   string // under which it is in inFlows.byTag

	// For the republisher.
	proxy         *ipc.Publisher // nil until it is needed
	proxyEncoding string         // the proxy's default
	noProxy       bool           // its samples go through Session.Put
	blocked       bool           // its last publish timed out
}

// inFlows is an importer's table of flows.
type inFlows struct {
	byID   map[flowID]*inFlow
	byTag  map[flowTag]*inFlow
	recent *inFlow // the last that was found, since messages tend to follow others of their flow
}

// flowTag finds a flow from the name of a burst. The tag's few random bits have only
// to tell apart the flows of one key.
type flowTag struct{ path, tag string }

func newInFlows() inFlows {
	return inFlows{byID: map[flowID]*inFlow{}, byTag: map[flowTag]*inFlow{}}
}

// find returns a flow, or nil.
func (t *inFlows) find(id flowID) *inFlow {
	if t.recent == nil || t.recent.id != id {
		t.recent = t.byID[id]
	}
	return t.recent
}

// findByBurst returns the flow whose latest burst has this name, or nil.
func (t *inFlows) findByBurst(name, path string) *inFlow {
	if f := t.recent; f != nil && f.burst == name && f.path == path {
		return f
	}
	if f := t.byTag[flowTag{path, name[:tagLen]}]; f != nil && f.burst == name {
		t.recent = f
		return f
	}
	return nil
}

// add remembers a flow. If the table is full, it first forgets those that hold nothing.
func (t *inFlows) add(f *inFlow) {
	if len(t.byID) >= maxFlows {
		for _, old := range t.byID {
			if old.proxy == nil && (old.partial == nil || old.partial.skipped()) {
				t.remove(old)
			}
		}
	}
	t.byID[f.id] = f
}

func (t *inFlows) remove(f *inFlow) {
	delete(t.byID, f.id)
	delete(t.byTag, flowTag{f.path, f.tag})
	t.recent = nil
}

// setBurst lets the messages of the named burst follow in f, and no longer those of its
// last one. The name is empty if none may follow.
func (t *inFlows) setBurst(f *inFlow, name string) {
	f.burst = name
	if name != "" && f.tag != name[:tagLen] {
		delete(t.byTag, flowTag{f.path, f.tag})
		f.tag = name[:tagLen]
		t.byTag[flowTag{f.path, f.tag}] = f
	}
}
