package bridge

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	ownerLabel = "samepage-bridge"
	// unnamedExpiry is how long the stream waits for a bridge that has no name.
	unnamedExpiry = time.Hour
	ackEvery      = 256
	ackEveryBytes = 1 << 20
	// never keeps the server from redelivering, which it would do out of order.
	never = 365 * 24 * time.Hour
)

// streamReader receives from the stream, once and in order. When deliveries may have
// been lost it makes a new consumer at the first message that it has not handled, and
// only then deletes the old one, so that the stream keeps everything meanwhile.
type streamReader struct {
	*importer
	owner    string
	consumer jetstream.Consumer
	next     uint64 // in the stream; 0 before the first consumer

	settled               jetstream.Msg // the last after which nothing was left half done
	unacked, unackedBytes int
}

func openStreamReader(ctx context.Context, im *importer) (*streamReader, error) {
	r := &streamReader{importer: im, owner: im.config.Name}
	if r.owner == "" {
		r.owner = rand.Text()
	}
	return r, r.replaceConsumer(ctx)
}

func (r *streamReader) replaceConsumer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.config.Server.timeout())
	defer cancel()
	stream, err := r.openStream(ctx)
	if err != nil {
		return err
	}
	var old []string
	var resume uint64
	list := stream.ListConsumers(ctx)
	for info := range list.Info() {
		if info.Config.Metadata[ownerLabel] == r.owner {
			old, resume = append(old, info.Name), max(resume, info.AckFloor.Stream+1, info.Config.OptStartSeq)
		}
	}
	if err := list.Err(); err != nil {
		return err
	}
	if state := stream.CachedInfo().State; len(old) == 0 && r.next == 0 {
		r.next = state.LastSeq + 1
	} else if len(old) == 0 {
		r.log.Warn("the server no longer had this bridge's place in the stream, so messages may be missing")
		if r.next > state.LastSeq+1 || stream.CachedInfo().Created.After(r.consumer.CachedInfo().Created) {
			r.next = 1 // the stream is another
		}
	} else if r.next == 0 {
		r.next = resume
	}
	config := jetstream.ConsumerConfig{
		Durable: r.owner + "-" + rand.Text()[:8], Metadata: map[string]string{ownerLabel: r.owner},
		FilterSubjects: subjectsOf(r.config.Prefix, r.config.In),
		DeliverPolicy:  jetstream.DeliverByStartSequencePolicy, OptStartSeq: r.next,
		AckPolicy: jetstream.AckAllPolicy, AckWait: never, MaxAckPending: -1,
	}
	if r.config.Name == "" {
		config.InactiveThreshold = unnamedExpiry
	}
	consumer, err := stream.CreateConsumer(ctx, config)
	if err != nil {
		return fmt.Errorf("creating a consumer: %w", err)
	}
	r.consumer, r.settled = consumer, nil
	for _, name := range old {
		if err := stream.DeleteConsumer(ctx, name); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return err
		}
	}
	return nil
}

func (r *streamReader) run(ctx, grace context.Context) {
	for {
		err := r.read(ctx)
		if ctx.Err() != nil {
			break
		}
		r.log.Debug("reading the stream afresh", "cause", err)
		if r.retry(ctx, "reading the stream", r.replaceConsumer) != nil {
			break
		}
	}
	var err error
	if info := r.consumer.CachedInfo(); r.config.Name == "" {
		err = r.jetStream.DeleteConsumer(grace, info.Stream, info.Name)
	} else if r.settled != nil {
		err = r.settled.DoubleAck(grace)
	}
	if err != nil {
		r.log.Warn("could not tell the server where this bridge stopped", "cause", err)
	}
}

// read handles messages until it cannot be sure of the next.
func (r *streamReader) read(ctx context.Context) error {
	connection := r.conn.Stats().Reconnects
	messages, err := r.consumer.Messages(jetstream.PullMaxBytes(max(min(r.config.Memory, maxRoundBytes), 4*int(r.conn.MaxPayload()))))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for due := uint64(1); ctx.Err() == nil; {
		beat, cancel := context.WithTimeout(ctx, r.config.beat)
		behind, err := r.readUntil(ctx, beat, messages, &due)
		cancel()
		if err != nil {
			return err
		}
		if r.conn.Stats().Reconnects != connection {
			return nats.ErrDisconnected
		}
		if !behind { // otherwise signs of life may be waiting in the stream
			r.beat()
		}
	}
	return ctx.Err()
}

func (r *streamReader) readUntil(ctx, until context.Context, messages jetstream.MessagesContext, due *uint64) (behind bool, err error) {
	for until.Err() == nil {
		m, err := messages.Next(jetstream.NextContext(until))
		if err != nil && until.Err() != nil {
			break
		} else if err != nil {
			return false, err
		}
		place, err := m.Metadata()
		if err != nil {
			return false, err
		}
		if place.Sequence.Consumer != *due || place.Sequence.Stream < r.next {
			return false, errors.New("a delivery was lost or repeated")
		}
		r.handle(ctx, &nats.Msg{Subject: m.Subject(), Header: m.Headers(), Data: m.Data()})
		if r.interrupted {
			return false, ctx.Err()
		}
		*due, r.next, behind = *due+1, place.Sequence.Stream+1, place.NumPending > 0
		r.settle(m, behind)
	}
	return behind, nil
}

// settle acknowledges from time to time. The parts of a sample wait for the whole,
// so that a successor gets them again, unless rejoins overlap without end.
func (r *streamReader) settle(m jetstream.Msg, behind bool) {
	r.unacked, r.unackedBytes = r.unacked+1, r.unackedBytes+len(m.Data())+messageOverhead
	if r.rejoining > 0 && r.unackedBytes < int(r.streamBytes.Load()/2) {
		return
	}
	if r.settled = m; !behind || r.unacked >= ackEvery || r.unackedBytes >= ackEveryBytes {
		if m.Ack() == nil { // otherwise the next one covers it
			r.settled, r.unacked, r.unackedBytes = nil, 0, 0
		}
	}
}
