package bridge

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/ipc"
)

// clientName names the bridge to the domain and to the server.
const clientName = "shmctl bridge"

// Bridge joins a domain to a NATS server.
type Bridge struct {
	config   *Config
	counters *counters
	session  *ipc.Session
	conn     *connection

	exporter *exporter // nil without Config.Out
	importer *importer // nil without Config.In
	receiver receiver  // nil without Config.In
}

// receiver feeds an importer with messages from NATS.
type receiver interface {
	// run receives until stop ends. After that it waits for the server only until grace ends.
	run(stop, grace context.Context)
}

// Open connects and subscribes on both sides. Whatever is published after it has
// returned is carried by Run, which must be called, or counted as lost.
func Open(ctx context.Context, config Config) (*Bridge, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	session, err := ipc.Open(ipc.Config{Dir: config.Dir, Name: clientName, PoolBytes: config.Memory, Logger: config.Logger})
	if err != nil {
		return nil, err
	}
	b := &Bridge{config: &config, counters: &counters{log: config.Logger}, session: session}
	if err := b.open(ctx); err != nil {
		if b.conn != nil {
			b.conn.Close()
		}
		return nil, errors.Join(err, session.Close())
	}
	return b, nil
}

// open reserves the bridge's keys, connects, and makes the importer and the exporter.
func (b *Bridge) open(ctx context.Context) (err error) {
	if err := reserveKeys(ctx, b.session, b.config.Dir, slices.Concat(b.config.Out, b.config.In)); err != nil {
		return err
	}
	b.conn, err = connect(b.config, b.counters)
	if err != nil {
		return fmt.Errorf("connecting to NATS: %w", err)
	}
	var stream *stream
	if b.config.Lossless {
		stream, err = openStream(ctx, b.config, b.conn)
		if err != nil {
			return err
		}
	}
	origin := newOrigin(b.config.Name)
	if len(b.config.In) > 0 {
		if err := b.openImporter(ctx, origin, stream); err != nil {
			return fmt.Errorf("subscribing on NATS: %w", err)
		}
	}
	if len(b.config.Out) > 0 {
		return b.openExporter(origin, stream)
	}
	return nil
}

// newOrigin returns the number that identifies a bridge in stamps. Bridges of one
// name get the same, so that a successor skips what its predecessor exported.
func newOrigin(name string) uint64 {
	hash := sha256.Sum256([]byte(cmp.Or(name, rand.Text())))
	return littleEndian.Uint64(hash[:])
}

// openImporter subscribes on the stream, or on core NATS if stream is nil.
func (b *Bridge) openImporter(ctx context.Context, origin uint64, stream *stream) (err error) {
	b.importer = newImporter(b.config, b.counters, b.session, origin)
	if stream != nil {
		b.receiver, err = openStreamReader(ctx, b.config, b.conn, stream, b.importer)
	} else {
		b.receiver, err = openInbox(b.config, b.counters, b.conn, b.importer)
	}
	b.importer.subscribedAt = uint64(time.Now().UnixNano())
	return err
}

// openExporter subscribes in the domain, to send to the stream, or to core NATS if stream is nil.
func (b *Bridge) openExporter(origin uint64, stream *stream) error {
	subscriber, err := subscribeLocally(b.session, b.config)
	if err != nil {
		return err
	}
	var out sender = &coreSender{conn: b.conn, counters: b.counters, headerStamps: b.config.HeaderStamps}
	if stream != nil {
		out = &streamSender{conn: b.conn, counters: b.counters, stream: stream}
	}
	b.exporter = &exporter{
		config:     b.config,
		counters:   b.counters,
		conn:       b.conn,
		subscriber: subscriber,
		sender:     out,
		flows:      newOutFlows(b.config, origin),
		maxPayload: int(b.conn.MaxPayload()),
	}
	return nil
}

// Address returns the server's address. Unlike its URL, that holds no secret.
func (b *Bridge) Address() string { return b.conn.ConnectedAddr() }

// Run carries samples until ctx ends, or the server turns the bridge away for good.
// Then it sends its backlog, waiting at most Server.Timeout, and closes the bridge.
func (b *Bridge) Run(ctx context.Context) error {
	// Once stop ends, the workers take on nothing new. Once grace ends, they no
	// longer wait for the server.
	stop, stopNow := context.WithCancel(ctx)
	defer stopNow()
	grace, endGrace := context.WithCancel(context.WithoutCancel(ctx))
	defer endGrace()

	var (
		workers            sync.WaitGroup
		exportErr, connErr error
	)
	if b.exporter != nil {
		workers.Go(func() {
			exportErr = b.exporter.run(stop, grace)
			stopNow()
		})
	}
	if b.importer != nil {
		workers.Go(func() {
			b.receiver.run(stop, grace)
			b.importer.close()
		})
	}
	select {
	case <-stop.Done():
		timer := time.AfterFunc(b.config.Server.timeout(), endGrace)
		defer timer.Stop()
	case <-b.conn.closed:
		connErr = fmt.Errorf("the connection to NATS is closed for good: %w", cmp.Or(b.conn.LastError(), nats.ErrConnectionClosed))
		stopNow()
		endGrace()
	}
	workers.Wait()
	return errors.Join(exportErr, connErr, b.conn.flushAndClose(b.config.Server.timeout()), b.session.Close())
}

// Stats returns the counts so far. It may be called at any time.
func (b *Bridge) Stats() Stats {
	stats := b.counters.snapshot()
	stats.Outages = b.conn.outages.snapshot()
	if b.exporter != nil {
		stats.Lost[Overrun] = b.exporter.subscriber.Stats().Missed
	}
	return stats
}
