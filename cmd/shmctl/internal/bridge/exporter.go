package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

const (
	maxKeysOfSource = 64    // that get mirrors
	maxSharedFlows  = 16384 // beyond which they are forgotten, and numbered afresh
	maxEndedFlows   = 4096
	endRepeats      = 3

	// maxEnvelopeHeaders is well within the 64 KiB of headers that JetStream stores.
	maxEnvelopeHeaders = 16 << 10
	// headerSlack is room for the headers' frame, the stamp, and what a server adds.
	headerSlack = 256
)

// outFlow is a flow as its exporter knows it.
type outFlow struct {
	stamp          stamp // of its next message
	subject, marks string
	longKey        string // escaped, if the subject cannot hold it
	active         bool   // since the last beat
	repeatsLeft    int    // of its end

	report    []byte   // its last sample, if that was a health report
	tensors   *outFlow // that its reports are about
	beatsLeft int      // if not 0, until it is closed, because only a report had told of it

	// For a streamSender.
	round       uint64 // in which it last sent
	established bool   // a message of it has been stored
}

// message is one NATS message. Its data is valid only during send.
type message struct {
	flow    *outFlow
	subject string
	stamp   stamp
	header  nats.Header // without the stamp; may be nil
	data    []byte
	samples int // that it completes, and that have not been sent before
}

// sender is a way onto NATS. It counts the samples that it has sent.
type sender interface {
	send(ctx context.Context, m *message) error
	// flush waits until what was sent is safe, if the sender makes that promise.
	flush(ctx context.Context)
}

type sourceKey struct {
	source ipc.Source
	key    string
}

// exporter sends the domain's samples. One goroutine runs it.
type exporter struct {
	*Bridge
	subscriber *ipc.Subscriber
	sender     sender

	sources    map[ipc.Source]map[string]*outFlow
	shared     map[sourceKey]*outFlow
	ended      []*outFlow
	recent     sourceKey
	recentFlow *outFlow
	lastBirth  uint64

	maxPayload int
	body       []byte
	message    message
	pack       pack
	epoch      epoch
}

func newExporter(b *Bridge, s sender) (*exporter, error) {
	queue := ipc.Ring(b.config.Queue)
	if b.config.Lossless {
		queue = ipc.FIFO(b.config.Queue)
	}
	subscriber, err := b.session.DeclareSubscriber(b.config.Out[0], ipc.SubscriberConfig{Queue: queue, Origin: ipc.Remote, ReportEnds: true, Exclusive: true})
	for _, expr := range b.config.Out[1:] {
		if err == nil {
			err = subscriber.Add(expr)
		}
	}
	return &exporter{
		Bridge: b, subscriber: subscriber, sender: s, maxPayload: int(b.conn.MaxPayload()),
		sources: map[ipc.Source]map[string]*outFlow{}, shared: map[sourceKey]*outFlow{},
	}, err
}

// run exports until stop ends, and then sends the backlog. It waits for the server
// only until grace ends.
func (e *exporter) run(stop, grace context.Context) error {
	for stop.Err() == nil {
		beat, cancel := context.WithTimeout(stop, e.config.beat)
		err := e.exportUntil(beat, grace)
		cancel()
		if err != nil {
			return err
		}
		e.beat(grace)
	}
	if err := e.subscriber.Drain(); err != nil {
		return err
	}
	if err := e.exportUntil(context.WithoutCancel(stop), grace); !errors.Is(err, ipc.ErrDisconnected) {
		return err
	}
	for source := range e.sources {
		e.end(grace, &ipc.EndError{Source: source, Cause: ipc.Closed})
	}
	e.sender.flush(grace)
	return nil
}

func (e *exporter) exportUntil(until, ctx context.Context) error {
	defer e.sendPack(ctx)
	for until.Err() == nil {
		sample, err := e.subscriber.TryRecv()
		if errors.Is(err, ipc.ErrEmpty) {
			e.sendPack(ctx)
			e.sender.flush(ctx)
			sample, err = e.subscriber.Recv(until)
		}
		if err == nil {
			e.export(ctx, sample)
		} else if end, ok := errors.AsType[*ipc.EndError](err); ok {
			e.sendPack(ctx)
			e.end(ctx, end)
		} else if until.Err() == nil {
			return err
		}
	}
	return nil
}

func (e *exporter) export(ctx context.Context, sample ipc.Sample) {
	id := sourceKey{sample.Source(), sample.Key()}
	f := e.flowOf(id)
	env := envelope{sample.Kind(), sample.Priority(), sample.Encoding(), sample.Attachment()}
	// Copying first keeps a stalled server from pinning the publisher's memory.
	if room := e.packRoom(f, &env); len(sample.Payload()) < min(maxPacked, room) {
		e.body = append(e.body[:0], sample.Payload()...)
		sample.Release()
		e.addToPack(ctx, f, &env, room)
		return
	}
	isReport := isHealthReport(env.encoding, sample.Payload())
	var p part
	e.body = e.body[:0]
	// Escaping at most triples a length.
	if 3*(len(env.encoding)+len(env.attachment)) > min(maxEnvelopeHeaders, e.maxPayload/2) {
		e.body = append(append(e.body, env.encoding...), env.attachment...)
		if p.encoding = len(env.encoding); env.attachment != nil {
			p.attachment = len(env.attachment) + 1
		}
		env.encoding, env.attachment = "", nil
	}
	header := env.header()
	e.body = append(e.body, sample.Payload()...)
	sample.Release()
	e.sendPack(ctx)
	if f.report = nil; isReport {
		e.exportReport(ctx, f, id.key, e.body[p.envelopeBytes():])
	}
	e.sent(f, 1, e.sendBody(ctx, f, header, p))
}

// sent spends the samples' numbers even if they were lost, so that importers count them too.
func (e *exporter) sent(f *outFlow, samples int, err error) {
	if err != nil {
		e.loseMany(Unsent, samples, err)
		e.maxPayload = int(e.conn.MaxPayload()) // the server may be another by now
	}
	f.stamp.number += uint64(samples)
	f.active = true
}

// sendBody sends e.body, in parts if need be. No part mixes envelope and payload.
func (e *exporter) sendBody(ctx context.Context, f *outFlow, header nats.Header, p part) error {
	room := e.maxPayload - headerSlack - len(f.longKey) - headerBytes(header)
	if room <= 0 {
		return fmt.Errorf("the server's max_payload of %d bytes leaves no room after the headers", e.maxPayload)
	}
	if len(e.body) > room || p.envelopeBytes() > 0 {
		p.size = len(e.body)
	}
	for m := &e.message; ; header = nil {
		*m = message{flow: f, subject: f.subject, stamp: f.stamp, header: header}
		end := min(p.offset+room, len(e.body))
		if p.offset < p.envelopeBytes() {
			m.subject, end = f.marks, min(end, p.envelopeBytes())
		}
		if m.stamp.part, m.data = p, e.body[p.offset:end]; end == len(e.body) {
			m.samples = 1
		}
		if err := e.sender.send(ctx, m); err != nil || m.samples > 0 {
			return err
		}
		p.offset = end
	}
}

func (e *exporter) flowOf(id sourceKey) *outFlow {
	if id == e.recent {
		return e.recentFlow
	}
	keys := e.sources[id.source]
	f := keys[id.key]
	if f == nil {
		f = e.shared[id]
	}
	if f == nil {
		f = e.newFlow(id.key)
		switch {
		case keys == nil:
			e.sources[id.source] = map[string]*outFlow{id.key: f}
		case len(keys) < maxKeysOfSource:
			keys[id.key] = f
		default:
			if len(e.shared) == maxSharedFlows {
				clear(e.shared)
			}
			f.stamp.flags, e.shared[id] = flagShared, f
		}
	}
	e.recent, e.recentFlow = id, f
	return f
}

func (e *exporter) newFlow(key string) *outFlow {
	e.lastBirth = max(e.lastBirth+1, uint64(time.Now().UnixNano()))
	path := pathOf(key)
	f := &outFlow{subject: e.config.Prefix + "." + path, marks: e.config.Prefix + marksSuffix + "." + path}
	f.stamp.flow = flowID{e.origin, e.lastBirth}
	if path == longPath {
		f.longKey = escape(key, "")
	}
	return f
}

func (e *exporter) end(ctx context.Context, end *ipc.EndError) {
	if e.sources[end.Source] == nil && keyexpr.IsConcrete(end.Key) {
		e.flowOf(sourceKey{end.Source, end.Key}) // an empty stream ends too
	}
	for _, f := range e.sources[end.Source] {
		if f.stamp.event = eventClosed; end.Cause == ipc.Ended {
			f.stamp.event = eventEnded
		}
		e.mark(ctx, f, f.stamp.event)
		if f.tensors != nil { // their end is due now, unless it went by before the report
			f.tensors.beatsLeft = e.config.lease
		}
		if !e.config.Lossless && len(e.ended) < maxEndedFlows {
			f.stamp.flags |= flagRepeat
			f.repeatsLeft, e.ended = endRepeats, append(e.ended, f)
		}
	}
	delete(e.sources, end.Source)
	e.recent = sourceKey{}
}

// mark reports whether the mark was sent. A lost one is made up for by the next, or
// by the flow's lease running out.
func (e *exporter) mark(ctx context.Context, f *outFlow, what event) bool {
	m := &message{flow: f, subject: f.marks, stamp: f.stamp}
	m.stamp.event = what
	return e.sender.send(ctx, m) == nil
}

// beat tells importers, which may be new or have been away, how each quiet flow stands.
func (e *exporter) beat(ctx context.Context) {
	if !e.conn.IsConnected() {
		return
	}
	e.maxPayload = int(e.conn.MaxPayload())
	for source, keys := range e.sources {
		for _, f := range keys {
			if f.beatsLeft > 0 && f.stamp.number == 0 {
				if f.beatsLeft--; f.beatsLeft == 0 {
					e.end(ctx, &ipc.EndError{Source: source, Cause: ipc.Closed})
					break
				}
			}
			if f.report != nil {
				e.repeatReport(ctx, f)
			} else if !f.active {
				e.mark(ctx, f, eventAlive)
			}
			f.active = false
		}
	}
	e.ended = slices.DeleteFunc(e.ended, func(f *outFlow) bool {
		if e.mark(ctx, f, f.stamp.event) {
			f.repeatsLeft--
		}
		return f.repeatsLeft == 0
	})
}
