package rpc

import (
	"context"
	"io"
	"sync"

	"github.com/samepage-ipc/samepage/ipc"
)

// Stream is the replies to one call. Recv is for one goroutine at a time.
type Stream struct {
	client *Client
	ctx    context.Context
	cancel context.CancelFunc

	mu   sync.Mutex
	call *call // nil once the call is over
	err  error // why it is over
}

// Stream sends a request whose handler may reply many times. It uses up the loan,
// whatever it returns. The context governs the whole stream, which the caller must
// close or receive to its end.
func (c *Client) Stream(ctx context.Context, request ipc.Loan) (*Stream, error) {
	call, err := c.startCall(ctx, request)
	if err != nil {
		return nil, err
	}
	s := &Stream{client: c, call: call}
	s.ctx, s.cancel = context.WithCancel(ctx)
	context.AfterFunc(s.ctx, s.Close) // the handler is told even if nobody is receiving
	return s, nil
}

// Recv returns the next reply, which the caller must release. After the last it
// returns [io.EOF], or the call's error.
func (s *Stream) Recv() (ipc.Sample, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.call == nil {
		return ipc.Sample{}, s.err
	}
	reply, kind, err := s.client.nextReply(s.ctx, s.call)
	switch {
	case err != nil:
		s.end(err, kind == kindPart)
	case kind == kindEnd:
		reply.Release()
		s.end(io.EOF, false)
		return ipc.Sample{}, io.EOF
	case kind == kindLast:
		s.end(io.EOF, false)
	}
	return reply, err
}

// Close cancels the call, unless it is over. Any goroutine may call it.
func (s *Stream) Close() {
	s.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.call != nil {
		s.end(s.client.contextError(s.ctx), true)
	}
}

// end finishes the call, and keeps err for later calls of Recv. It needs the lock.
func (s *Stream) end(err error, cancelCall bool) {
	s.client.finishCall(s.call, cancelCall)
	s.call = nil
	s.err = err
	s.cancel()
}
