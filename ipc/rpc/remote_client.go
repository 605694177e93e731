package rpc

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/ipc"
)

// caller is a client, as a server knows it. It is guarded by the server's lock.
// Each has a pool of its own, so one that hoards its replies starves only itself.
type caller struct {
	replies *ipc.Publisher // from its first request on
	roll    roll
	running []*Request
}

func (c *caller) cancelAll() {
	for _, r := range c.running {
		r.cancel()
	}
}

func (c *caller) close() error {
	if c == nil || c.replies == nil {
		return nil
	}
	return c.replies.Close()
}

func (v *Server) callerOf(client ipc.Source) *caller {
	c := v.callers[client]
	if c == nil {
		c = new(caller)
		v.callers[client] = c
	}
	return c
}

// admit returns the request to run, or disposes of the sample and returns nil.
func (v *Server) admit(sample ipc.Sample) *Request {
	id, deadline := parseHeader(sample.Attachment())
	v.mu.Lock()
	defer v.mu.Unlock()
	c := v.callerOf(sample.Source())
	if c.replies == nil && id != 0 {
		var err error
		c.replies, err = v.session.DeclarePublisher(replyPrefix+clientName(sample.Source()), ipc.PublisherConfig{PoolBytes: v.config.PoolBytes})
		if err != nil {
			v.giveUp(sample, err)
			return nil
		}
	}
	switch {
	case id == 0 || c.roll.cancels(id):
		sample.Release()
		return nil
	case !c.replies.HasSubscribers(): // the client has gone, or else this server's session has
		sample.Forfeit()
		return nil
	}
	r := &Request{server: v, caller: c, replies: c.replies, sample: sample, id: id, key: strings.TrimPrefix(sample.Key(), callPrefix)}
	if r.loans = r.firstLoans[:0]; deadline == 0 {
		r.ctx, r.cancel = context.WithCancel(context.Background())
	} else {
		r.ctx, r.cancel = context.WithTimeout(context.Background(), time.Duration(int64(deadline)-clock.Machine()))
	}
	if c.running = append(c.running, r); v.stopped {
		r.cancel()
	}
	return r
}

func (v *Server) dismiss(r *Request) {
	r.cancel()
	v.mu.Lock()
	defer v.mu.Unlock()
	at := slices.Index(r.caller.running, r)
	r.caller.running, r.over = slices.Delete(r.caller.running, at, at+1), true
}

func (v *Server) callRoll(client ipc.Source, roll roll) {
	v.mu.Lock()
	defer v.mu.Unlock()
	c := v.callerOf(client)
	c.roll = roll
	for _, r := range c.running {
		if roll.cancels(r.id) {
			r.abandon()
		}
	}
}

// forget follows the end of a client's requests, and that of its rolls.
func (v *Server) forget(client ipc.Source) {
	v.mu.Lock()
	c := v.callers[client]
	if delete(v.callers, client); c != nil {
		for _, r := range c.running {
			r.abandon()
		}
	}
	v.mu.Unlock()
	if err := c.close(); err != nil {
		v.session.Logger().Warn("rpc: cannot close the replies to a client", "key", v.key, "cause", err)
	}
}
