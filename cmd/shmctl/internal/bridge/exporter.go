package bridge

import (
	"context"
	"errors"
	"slices"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// Core NATS may lose the end of a flow, so the next endRepeats heartbeats repeat it,
// for at most maxEndedFlows flows at a time.
const (
	endRepeats    = 3
	maxEndedFlows = 4096
)

// exporter sends the domain's samples to NATS. One goroutine runs it. The contexts of
// its methods bound their waits for the server.
type exporter struct {
	config     *Config
	counters   *counters
	conn       *connection
	subscriber *ipc.Subscriber
	sender     sender

	flows      outFlows
	ended      []*outFlow // whose ends are being repeated
	batch      batch
	maxPayload int     // the server's limit on a message
	message    message // reused for every sample, to save an allocation
	clock      clockOffset
}

// subscribeLocally declares an exporter's subscriber. It gets nothing from its own
// session, which is where the importer publishes.
func subscribeLocally(session *ipc.Session, config *Config) (*ipc.Subscriber, error) {
	queue := ipc.Ring(config.Queue)
	if config.Lossless {
		queue = ipc.FIFO(config.Queue)
	}
	subscriber, err := session.DeclareSubscriber(config.Out[0], ipc.SubscriberConfig{
		Queue:      queue,
		Origin:     ipc.Remote,
		ReportEnds: true,
		Exclusive:  true,
	})
	if err != nil {
		return nil, err
	}
	for _, expr := range config.Out[1:] {
		if err := subscriber.Add(expr); err != nil {
			return nil, err
		}
	}
	return subscriber, nil
}

// run exports until stop ends. Then it sends the backlog and closes every flow,
// waiting for the server only until grace ends.
func (e *exporter) run(stop, grace context.Context) error {
	for stop.Err() == nil {
		nextHeartbeat, cancel := context.WithTimeout(stop, e.config.heartbeat)
		err := e.exportUntil(grace, nextHeartbeat)
		cancel()
		if err != nil {
			return err
		}
		e.heartbeat(grace)
	}

	if err := e.subscriber.Drain(); err != nil {
		return err
	}
	// A drained subscriber returns ErrDisconnected once it is empty.
	if err := e.exportUntil(grace, context.WithoutCancel(stop)); !errors.Is(err, ipc.ErrDisconnected) {
		return err
	}
	for source := range e.flows.bySource {
		e.endSource(grace, source, eventClosed)
	}
	e.sender.flush(grace)
	return nil
}

// exportUntil sends samples and ends as they come, until the second context ends or
// the subscriber fails. It sends what it has gathered before it waits for more.
func (e *exporter) exportUntil(ctx, until context.Context) error {
	defer e.sendBatch(ctx)
	for until.Err() == nil {
		sample, err := e.subscriber.TryRecv()
		if errors.Is(err, ipc.ErrEmpty) {
			e.sendBatch(ctx)
			e.sender.flush(ctx)
			sample, err = e.subscriber.Recv(until)
		}
		if err == nil {
			e.addToBatch(ctx, sample)
		} else if end, ok := errors.AsType[*ipc.EndError](err); ok {
			e.exportEnd(ctx, end)
		} else if until.Err() == nil {
			return err
		}
	}
	return nil
}

// exportEnd passes on the end of a publisher, after its last samples.
func (e *exporter) exportEnd(ctx context.Context, end *ipc.EndError) {
	e.sendBatch(ctx)
	if e.flows.bySource[end.Source] == nil && keyexpr.IsConcrete(end.Key) {
		e.flows.get(sourceKey{end.Source, end.Key}) // a publisher that sent nothing ends too
	}
	how := eventClosed
	if end.Cause == ipc.Ended {
		how = eventEnded
	}
	e.endSource(ctx, end.Source, how)
}

// endSource sends the end of each of a publisher's flows, and forgets them.
func (e *exporter) endSource(ctx context.Context, source ipc.Source, how event) {
	for _, f := range e.flows.bySource[source] {
		f.stamp.event = how
		e.sendControl(ctx, f, how)
		if f.tensors != nil {
			// The tensors' own end is due too, unless it went by before the report did.
			f.tensors.closeAfter = e.config.maxMissedHeartbeats
		}
		if !e.config.Lossless && len(e.ended) < maxEndedFlows {
			f.stamp.flags |= flagRepeat
			f.endRepeatsLeft = endRepeats
			e.ended = append(e.ended, f)
		}
	}
	e.flows.remove(source)
}

// sendControl sends a message with no data, and reports whether it could. If one is
// lost, the next makes up for it, or else importers time the flow out.
func (e *exporter) sendControl(ctx context.Context, f *outFlow, what event) bool {
	m := &message{flow: f, subject: f.controlSubject, stamp: f.stamp}
	m.stamp.event = what
	return e.sender.send(ctx, m) == nil
}

// heartbeat tells importers, which may be new or have been away, the state of each
// flow that is idle or has lately ended.
func (e *exporter) heartbeat(ctx context.Context) {
	if !e.conn.IsConnected() {
		return
	}
	e.maxPayload = int(e.conn.MaxPayload())
	for source := range e.flows.bySource {
		e.heartbeatSource(ctx, source)
	}
	for _, f := range e.ended {
		sent := e.sendControl(ctx, f, f.stamp.event)
		if sent {
			f.endRepeatsLeft--
		}
	}
	e.ended = slices.DeleteFunc(e.ended, func(f *outFlow) bool { return f.endRepeatsLeft == 0 })
}

// heartbeatSource sends the heartbeats of one publisher's flows.
func (e *exporter) heartbeatSource(ctx context.Context, source ipc.Source) {
	for _, f := range e.flows.bySource[source] {
		if f.closeAfter > 0 && f.stamp.number == 0 {
			f.closeAfter--
			if f.closeAfter == 0 {
				e.endSource(ctx, source, eventClosed)
				return
			}
		}
		if f.lastReport != nil {
			e.repeatReport(ctx, f)
		} else if !f.active {
			e.sendControl(ctx, f, eventAlive)
		}
		f.active = false
	}
}
