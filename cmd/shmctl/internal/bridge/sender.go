package bridge

import (
	"context"

	"github.com/nats-io/nats.go"
)

// fullHeader adds the stamp, and any long key, to the message's own header or else to spare.
func (m *message) fullHeader(spare nats.Header) nats.Header {
	h := m.header
	if h == nil {
		h = spare
	}
	h.Set(headerStamp, m.stamp.String())
	if m.flow.longKey != "" {
		h.Set(headerKey, m.flow.longKey)
	}
	return h
}

// coreSender sends each message once, and fails while there is no connection.
type coreSender struct {
	*Bridge
	spare nats.Header
}

func (s *coreSender) send(_ context.Context, m *message) error {
	clear(s.spare)
	err := s.conn.PublishMsg(&nats.Msg{Subject: m.subject, Header: m.fullHeader(s.spare), Data: m.data})
	if err == nil && m.last {
		s.out.Add(1)
	}
	return err
}

func (*coreSender) flush(context.Context) {}
