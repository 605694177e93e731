package bridge

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
)

// fullHeader adds the stamp, and any long key, to the message's own header.
func (m *message) fullHeader() nats.Header {
	if m.header == nil {
		m.header = nats.Header{}
	}
	m.header.Set(headerStamp, m.stamp.String())
	if m.flow.longKey != "" {
		m.header.Set(headerKey, m.flow.longKey)
	}
	return m.header
}

// coreSender sends each message once, and fails while there is no connection.
type coreSender struct {
	*Bridge
	stamp     []string
	onlyStamp nats.Header // holds stamp, and saves making a map for most messages
}

func newCoreSender(b *Bridge) *coreSender {
	stamp := make([]string, 1)
	return &coreSender{b, stamp, nats.Header{headerStamp: stamp}}
}

func (s *coreSender) send(_ context.Context, m *message) error {
	header := s.onlyStamp
	if m.header == nil && m.flow.longKey == "" {
		s.stamp[0] = m.stamp.String()
	} else {
		header = m.fullHeader()
	}
	if err := s.conn.PublishMsg(&nats.Msg{Subject: m.subject, Header: header, Data: m.data}); err != nil {
		return plainly(err)
	}
	s.out.Add(uint64(m.samples))
	return nil
}

func (*coreSender) flush(context.Context) {}

// plainly rewords what nats.go says when it is disconnected and may not buffer.
func plainly(err error) error {
	if errors.Is(err, nats.ErrReconnectBufExceeded) {
		return nats.ErrDisconnected
	}
	return err
}
