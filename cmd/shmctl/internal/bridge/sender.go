package bridge

import (
	"context"

	"github.com/nats-io/nats.go"
)

// sender sends an exporter's messages, and counts the samples that it has sent.
type sender interface {
	// send sends a message. It may add to the message's header.
	send(ctx context.Context, m *message) error
	// flush waits until the server has stored what was sent, if the sender promises that.
	flush(ctx context.Context)
}

// message is one outgoing NATS message.
type message struct {
	flow    *outFlow
	subject string
	stamp   stamp
	header  nats.Header // without the stamp and the key; may be nil
	data    []byte      // valid only during send

	batch           uint64 // the number of its sample's batch
	completesSample bool   // it is all, or the last part, of a sample that is not a repeat
}

func (m *message) setHeader(name, value string) {
	if m.header == nil {
		m.header = nats.Header{}
	}
	m.header.Set(name, value)
}

// addLongKey puts the key in a header, if the subject cannot hold it.
func (m *message) addLongKey() {
	if m.flow.longKey != "" {
		m.setHeader(headerKey, m.flow.longKey)
	}
}

// stampedInHeader returns the message with its stamp in a header, where a stream keeps it.
func (m *message) stampedInHeader() *nats.Msg {
	m.addLongKey()
	m.setHeader(headerStamp, m.stamp.String())
	return &nats.Msg{Subject: m.subject, Header: m.header, Data: m.data}
}

// coreSender sends each message once on core NATS, and fails while there is no connection.
type coreSender struct {
	conn         *connection
	counters     *counters
	headerStamps bool
}

func (s *coreSender) send(_ context.Context, m *message) error {
	var err error
	if m.completesSample && !m.stamp.isSplit() && !s.headerStamps {
		err = s.sendInBurst(m)
	} else {
		m.flow.burst.end()
		err = s.conn.PublishMsg(m.stampedInHeader())
	}
	if err != nil {
		m.flow.burst.end() // only a stamp can tell importers of the gap
		return clarify(err)
	}
	if m.completesSample {
		s.counters.out.Add(1)
	}
	return nil
}

// sendInBurst sends a whole sample, with its place in the flow in its reply subject.
func (s *coreSender) sendInBurst(m *message) error {
	reply := m.flow.burst.nextReply(&m.stamp, m.batch)
	m.addLongKey()
	if m.header == nil {
		return s.conn.PublishRequest(m.subject, reply, m.data)
	}
	return s.conn.PublishMsg(&nats.Msg{Subject: m.subject, Reply: reply, Header: m.header, Data: m.data})
}

func (*coreSender) flush(context.Context) {}
