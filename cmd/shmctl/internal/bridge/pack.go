package bridge

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/internal/healthlane"
	"github.com/samepage-ipc/samepage/ipc"
)

const (
	maxPacked = 16 << 10  // for one sample
	maxPack   = 128 << 10 // for all
)

// pack is consecutive samples of a flow that differ only in their payloads. Its
// data is each payload after its length, as a uvarint.
type pack struct {
	flow     *outFlow
	envelope envelope
	data     []byte
	samples  int
}

// packRoom returns the bytes that a pack can hold, which is none if the sample cannot go in one.
func (e *exporter) packRoom(f *outFlow, env *envelope) int {
	if !e.config.Pack || env.kind != ipc.KindPut || env.attachment != nil || env.encoding == healthlane.Encoding || f.longKey != "" {
		return 0
	}
	return min(maxPack, e.maxPayload/2-headerSlack-3*len(env.encoding))
}

// addToPack takes e.body, which is a payload.
func (e *exporter) addToPack(ctx context.Context, f *outFlow, env *envelope, room int) {
	p := &e.pack
	if p.flow != f || p.envelope.priority != env.priority || p.envelope.encoding != env.encoding || len(p.data)+len(e.body) > room {
		e.sendPack(ctx)
		p.flow, p.envelope = f, *env
	}
	p.data = append(binary.AppendUvarint(p.data, uint64(len(e.body))), e.body...)
	p.samples++
}

// sendPack must come before any other message, to keep the order.
func (e *exporter) sendPack(ctx context.Context) {
	p, m := &e.pack, &e.message
	if p.samples == 0 {
		return
	}
	*m = message{flow: p.flow, subject: p.flow.marks, stamp: p.flow.stamp, header: p.envelope.header(), data: p.data, samples: p.samples}
	m.stamp.event = eventPack
	e.sent(p.flow, p.samples, e.sender.send(ctx, m))
	*p = pack{data: p.data[:0]}
}

func (im *importer) unpack(ctx context.Context, f *inFlow, m *nats.Msg) error {
	env, err := parseEnvelope(m.Header)
	if err != nil {
		return err
	}
	for rest := m.Data; len(rest) > 0 && !im.interrupted; f.next++ {
		size, n := binary.Uvarint(rest)
		if n <= 0 || size > uint64(len(rest)-n) {
			return errors.New("a packed sample runs past its end")
		}
		im.publish(ctx, f, &env, rest[n:][:size], nil)
		rest = rest[n:][size:]
	}
	return nil
}
