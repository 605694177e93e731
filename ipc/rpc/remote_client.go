package rpc

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/ipc"
)

// remoteClient is a client, as a server knows it. It is guarded by the server's lock.
type remoteClient struct {
	// replies is declared at the client's first request. Each client has a pool of its own,
	// so one that never releases its replies starves only itself.
	replies      *ipc.Publisher
	cancellation cancellation // the latest
	running      []*Request
}

func (c *remoteClient) close() error {
	if c.replies == nil {
		return nil
	}
	return c.replies.Close()
}

// clientOf returns the server's record of a client, which it adds if need be. It needs the lock.
func (s *Server) clientOf(source ipc.Source) *remoteClient {
	client := s.clients[source]
	if client == nil {
		client = new(remoteClient)
		s.clients[source] = client
	}
	return client
}

// startRequest turns a received sample into a running request. If the request is malformed,
// cancelled or cannot be answered, it disposes of the sample and returns nil.
func (s *Server) startRequest(sample ipc.Sample) *Request {
	id, deadline := parseRequestHeader(sample.Attachment())
	s.mu.Lock()
	defer s.mu.Unlock()
	client := s.clientOf(sample.Source())
	if id == 0 {
		sample.Release()
		return nil
	}
	if client.replies == nil {
		replies, err := s.session.DeclarePublisher(replyKey(sample.Source()), ipc.PublisherConfig{PoolBytes: s.config.PoolBytes})
		if err != nil {
			s.forfeitUnanswered(sample, err)
			return nil
		}
		client.replies = replies
	}
	switch {
	case client.cancellation.cancels(id):
		sample.Release()
		return nil
	case !client.replies.HasSubscribers(): // the client has gone, or else this server's session has
		sample.Forfeit()
		return nil
	}

	r := &Request{
		server:  s,
		client:  client,
		replies: client.replies,
		sample:  sample,
		id:      id,
		key:     strings.TrimPrefix(sample.Key(), callPrefix),
	}
	r.loans = r.firstLoan[:0]
	r.ctx, r.cancel = handlerContext(deadline)
	client.running = append(client.running, r)
	if s.stopped {
		r.cancel()
	}
	return r
}

// handlerContext returns the context for a request with the deadline of its header.
func handlerContext(deadline uint64) (context.Context, context.CancelFunc) {
	if deadline == 0 {
		return context.WithCancel(context.Background())
	}
	return context.WithTimeout(context.Background(), time.Duration(int64(deadline)-clock.Machine()))
}

// removeRequest ends a finished request's context, and takes it off its client's running ones.
func (s *Server) removeRequest(r *Request) {
	r.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.Index(r.client.running, r)
	r.client.running = slices.Delete(r.client.running, at, at+1)
	r.removed = true
}

// forfeitUnanswered gives up a request that cannot be answered. Its caller gets ErrServerDied.
func (s *Server) forfeitUnanswered(request ipc.Sample, cause error) {
	request.Forfeit()
	if !errors.Is(cause, ipc.ErrClosed) && !errors.Is(cause, context.Canceled) {
		s.session.Logger().Error("rpc: cannot answer a call", "key", s.key, "cause", cause)
	}
}

// applyCancellation abandons the running requests that a client has cancelled, and keeps the
// cancellation for those that are still queued.
func (s *Server) applyCancellation(source ipc.Source, latest cancellation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	client := s.clientOf(source)
	client.cancellation = latest
	for _, r := range client.running {
		if latest.cancels(r.id) {
			r.abandon()
		}
	}
}

// removeClient abandons the running requests of a client that has gone, and closes its replies.
// It is called at the end of the client's requests and again at the end of its cancellations,
// since a late message of either kind adds the client anew.
func (s *Server) removeClient(source ipc.Source) {
	s.mu.Lock()
	client := s.clients[source]
	if client == nil {
		s.mu.Unlock()
		return
	}
	delete(s.clients, source)
	for _, r := range client.running {
		r.abandon()
	}
	s.mu.Unlock()
	if err := client.close(); err != nil {
		s.session.Logger().Warn("rpc: cannot close the replies to a client", "key", s.key, "cause", err)
	}
}
