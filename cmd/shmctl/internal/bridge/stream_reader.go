package bridge

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// ownerLabel is the key, in a consumer's metadata, of the bridge that made it.
	ownerLabel = "samepage-bridge"
	// unnamedExpiry is how long the stream waits for a bridge that has no name.
	unnamedExpiry = time.Hour
	// ackWait is so long that the server never redelivers, which it would do out of order.
	ackWait = 365 * 24 * time.Hour

	// A reader that has more waiting acknowledges after so many messages or bytes.
	ackEveryMessages = 256
	ackEveryBytes    = 1 << 20
)

// streamReader receives from the stream, once and in order. When deliveries may have
// been lost it makes a new consumer at the first message that it has not handled, and
// only then deletes the old one, so that the stream keeps everything meanwhile.
type streamReader struct {
	config   *Config
	conn     *connection
	stream   *stream
	importer *importer
	owner    string // the bridge's name, or else a random one

	consumer     jetstream.Consumer
	nextInStream uint64 // the stream's number for the next message; 0 before the first consumer
	nextDelivery uint64 // the consumer's number for the next message

	ackable      jetstream.Msg // the latest that may be acknowledged and has not been, or nil
	unacked      int
	unackedBytes int
}

func openStreamReader(ctx context.Context, config *Config, conn *connection, stream *stream, im *importer) (*streamReader, error) {
	r := &streamReader{
		config:   config,
		conn:     conn,
		stream:   stream,
		importer: im,
		owner:    cmp.Or(config.Name, rand.Text()),
	}
	return r, r.replaceConsumer(ctx)
}

func (r *streamReader) run(stop, grace context.Context) {
	for {
		err := r.read(stop)
		if stop.Err() != nil {
			break
		}
		r.config.Logger.Debug("reading the stream afresh", "cause", err)
		if err := r.conn.retry(stop, "reading the stream", r.replaceConsumer); err != nil {
			break
		}
	}
	if err := r.leave(grace); err != nil {
		r.config.Logger.Warn("could not tell the server where this bridge stopped", "cause", err)
	}
}

// leave tells the server where a named bridge's successor starts. An unnamed bridge
// has none, so it deletes its consumer.
func (r *streamReader) leave(ctx context.Context) error {
	if !r.config.resumable() {
		info := r.consumer.CachedInfo()
		return r.stream.api.DeleteConsumer(ctx, info.Stream, info.Name)
	}
	if r.ackable != nil {
		return r.ackable.DoubleAck(ctx)
	}
	return nil
}

// replaceConsumer makes a consumer that starts at the next message, and then deletes
// the owner's others.
func (r *streamReader) replaceConsumer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.config.Server.timeout())
	defer cancel()
	stream, err := r.stream.lookUp(ctx)
	if err != nil {
		return err
	}
	old, err := r.ownConsumers(ctx, stream)
	if err != nil {
		return err
	}
	r.chooseStart(stream.CachedInfo(), old)
	consumer, err := stream.CreateConsumer(ctx, r.consumerConfig())
	if err != nil {
		return fmt.Errorf("creating a consumer: %w", err)
	}
	r.consumer = consumer
	r.nextDelivery = 1
	r.ackable = nil
	for _, info := range old {
		if err := stream.DeleteConsumer(ctx, info.Name); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return err
		}
	}
	return nil
}

// ownConsumers lists the consumers that this bridge, or an earlier one of its name, made.
func (r *streamReader) ownConsumers(ctx context.Context, stream jetstream.Stream) ([]*jetstream.ConsumerInfo, error) {
	var own []*jetstream.ConsumerInfo
	list := stream.ListConsumers(ctx)
	for info := range list.Info() {
		if info.Config.Metadata[ownerLabel] == r.owner {
			own = append(own, info)
		}
	}
	return own, list.Err()
}

// chooseStart sets nextInStream for a new consumer, given the owner's old ones.
func (r *streamReader) chooseStart(stream *jetstream.StreamInfo, old []*jetstream.ConsumerInfo) {
	starting := r.nextInStream == 0
	switch {
	case starting && len(old) == 0: // what the stream holds was not kept for this bridge
		r.nextInStream = stream.State.LastSeq + 1
	case starting: // go on from where its predecessor stopped
		for _, info := range old {
			r.nextInStream = max(r.nextInStream, info.AckFloor.Stream+1, info.Config.OptStartSeq)
		}
	case len(old) == 0:
		r.config.Logger.Warn("the server no longer had this bridge's place in the stream, so messages may be missing")
		recreated := r.nextInStream > stream.State.LastSeq+1 || stream.Created.After(r.consumer.CachedInfo().Created)
		if recreated {
			r.nextInStream = 1
		}
	}
}

func (r *streamReader) consumerConfig() jetstream.ConsumerConfig {
	config := jetstream.ConsumerConfig{
		Durable:        r.owner + "-" + rand.Text()[:8],
		Metadata:       map[string]string{ownerLabel: r.owner},
		FilterSubjects: subjectsOf(r.config.Prefix, r.config.In),
		DeliverPolicy:  jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:    r.nextInStream,
		AckPolicy:      jetstream.AckAllPolicy,
		AckWait:        ackWait,
		MaxAckPending:  -1,
	}
	if !r.config.resumable() {
		config.InactiveThreshold = unnamedExpiry
	}
	return config
}

// read imports the consumer's messages until ctx ends, or a delivery may have been lost.
func (r *streamReader) read(ctx context.Context) error {
	reconnects := r.conn.Stats().Reconnects
	pullBytes := max(min(r.config.Memory, maxWindowBytes), 4*int(r.conn.MaxPayload()))
	messages, err := r.consumer.Messages(jetstream.PullMaxBytes(pullBytes))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for ctx.Err() == nil {
		nextHeartbeat, cancel := context.WithTimeout(ctx, r.config.heartbeat)
		behind, err := r.readUntil(ctx, nextHeartbeat, messages)
		cancel()
		if err != nil {
			return err
		}
		if r.conn.Stats().Reconnects != reconnects {
			return nats.ErrDisconnected
		}
		// While the reader is behind, a flow's heartbeats may be waiting in the stream.
		if !behind && r.conn.IsConnected() {
			r.importer.expireSilentFlows()
		}
	}
	return ctx.Err()
}

// readUntil imports messages until the second context ends. It reports whether more
// were waiting after the last.
func (r *streamReader) readUntil(ctx, until context.Context, messages jetstream.MessagesContext) (behind bool, err error) {
	for until.Err() == nil {
		m, err := messages.Next(jetstream.NextContext(until))
		if err != nil {
			if until.Err() != nil {
				break
			}
			return false, err
		}
		meta, err := m.Metadata()
		if err != nil {
			return false, err
		}
		if meta.Sequence.Consumer != r.nextDelivery || meta.Sequence.Stream < r.nextInStream {
			return false, errors.New("a delivery was lost or repeated")
		}
		r.importer.handle(ctx, &nats.Msg{Subject: m.Subject(), Header: m.Headers(), Data: m.Data()})
		if r.importer.republisher.interrupted { // leave the message for the successor
			return false, ctx.Err()
		}
		r.nextDelivery++
		r.nextInStream = meta.Sequence.Stream + 1
		behind = meta.NumPending > 0
		r.acknowledge(m, behind)
	}
	return behind, nil
}

// acknowledge notes that m has been handled, and from time to time tells the server.
//
// It waits while a sample is being reassembled, so that a successor gets all the parts
// again. Reassemblies may overlap without end, so it waits only for half of the stream.
func (r *streamReader) acknowledge(m jetstream.Msg, behind bool) {
	r.unacked++
	r.unackedBytes += len(m.Data()) + messageOverhead
	if r.importer.reassembler.reservedBytes > 0 && r.unackedBytes < int(r.stream.maxBytes.Load()/2) {
		return
	}
	r.ackable = m
	if behind && r.unacked < ackEveryMessages && r.unackedBytes < ackEveryBytes {
		return
	}
	if err := m.Ack(); err != nil {
		return // the next acknowledgement covers this message too
	}
	r.ackable = nil
	r.unacked = 0
	r.unackedBytes = 0
}
