package bridge

import (
	"time"

	"github.com/samepage-ipc/samepage/ipc"
)

const (
	// maxKeysOfSource is how many of one publisher's keys get proxies.
	maxKeysOfSource = 64
	// maxProxylessFlows is how many further flows an exporter remembers. Then it
	// forgets them all, and numbers them afresh.
	maxProxylessFlows = 16384
)

// outFlow is a flow as its exporter knows it.
type outFlow struct {
	stamp          stamp // for its next message
	key            string
	subject        string
	controlSubject string
	longKey        string // the escaped key, if the subject cannot hold it

	active         bool // it has had a sample since the last heartbeat
	endRepeatsLeft int  // how many more heartbeats repeat its end
	unreadable     bool // its last sample was a tensor with no elements to send

	// For a flow of health reports.
	lastReport []byte   // its last sample, if that was a report
	tensors    *outFlow // the flow that its reports are about

	// closeAfter counts down the heartbeats until a flow of tensors is closed, if it
	// still has had no sample and so is known only from a report. 0 means never.
	closeAfter int

	// For a coreSender.
	burst burst

	// For a streamSender.
	window      uint64 // the number of the window in which it last sent
	established bool   // the stream has stored a message of it
}

// sourceKey identifies a flow in its own domain.
type sourceKey struct {
	source ipc.Source
	key    string
}

// outFlows is an exporter's table of flows.
type outFlows struct {
	config *Config
	origin uint64

	bySource  map[ipc.Source]map[string]*outFlow // those that get proxies, heartbeats and ends
	proxyless map[sourceKey]*outFlow
	lastBirth uint64

	// The last result of get, since samples tend to follow others of their flow.
	recentID sourceKey
	recent   *outFlow
}

func newOutFlows(config *Config, origin uint64) outFlows {
	return outFlows{
		config:    config,
		origin:    origin,
		bySource:  map[ipc.Source]map[string]*outFlow{},
		proxyless: map[sourceKey]*outFlow{},
	}
}

// get returns a flow, and adds it if it is new.
func (t *outFlows) get(id sourceKey) *outFlow {
	if id == t.recentID {
		return t.recent
	}
	f := t.bySource[id.source][id.key]
	if f == nil {
		f = t.proxyless[id]
	}
	if f == nil {
		f = t.add(id)
	}
	t.recentID = id
	t.recent = f
	return f
}

func (t *outFlows) add(id sourceKey) *outFlow {
	f := t.newFlow(id.key)
	switch keys := t.bySource[id.source]; {
	case keys == nil:
		t.bySource[id.source] = map[string]*outFlow{id.key: f}
	case len(keys) < maxKeysOfSource:
		keys[id.key] = f
	default:
		if len(t.proxyless) == maxProxylessFlows {
			clear(t.proxyless)
		}
		f.stamp.flags |= flagNoProxy
		t.proxyless[id] = f
	}
	return f
}

func (t *outFlows) newFlow(key string) *outFlow {
	t.lastBirth = max(t.lastBirth+1, uint64(time.Now().UnixNano())) // no two flows may share one
	path := pathOf(key)
	f := &outFlow{
		stamp:          stamp{flow: flowID{t.origin, t.lastBirth}},
		key:            key,
		subject:        dataSubject(t.config.Prefix, path),
		controlSubject: controlSubject(t.config.Prefix, path),
	}
	if !t.config.Lossless && !t.config.HeaderStamps {
		f.stamp.flags = flagReplyStamps
	}
	if path == longPath {
		f.longKey = escape(key, "")
	}
	return f
}

// remove forgets a publisher's flows, except those that have no proxy.
func (t *outFlows) remove(source ipc.Source) {
	delete(t.bySource, source)
	t.recentID = sourceKey{}
}
