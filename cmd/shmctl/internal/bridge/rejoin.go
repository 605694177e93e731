package bridge

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/ipc"
)

// minRejoinCharge makes the memory bound limit the number of rejoins too.
const minRejoinCharge = 64 << 10

// rejoin is a split sample, of which the first offset bytes have come.
type rejoin struct {
	part
	envelope envelope
	head     []byte    // the body before the payload
	payload  []byte    // the loan's bytes, if there is one
	loan     *ipc.Loan // nil for a flow without a mirror
	charge   int       // against the memory bound; 0 if the sample is being skipped
}

func (im *importer) addPart(ctx context.Context, f *inFlow, s *stamp, m *nats.Msg) error {
	if f.rejoin == nil {
		env, err := parseEnvelope(m.Header)
		if err != nil {
			f.next++
			return err
		}
		im.beginRejoin(ctx, f, s.part, env)
	}
	r := f.rejoin
	if s.part != r.part {
		return errors.New("it disagrees with the earlier parts of its sample")
	}
	if r.charge > 0 {
		n := copy(r.head[min(r.offset, len(r.head)):], m.Data)
		copy(r.payload[max(r.offset-len(r.head), 0):], m.Data[n:])
	}
	if r.offset += len(m.Data); r.offset < r.size {
		return nil
	}
	f.rejoin, f.next, im.rejoining = nil, f.next+1, im.rejoining-r.charge
	if r.charge == 0 {
		return nil
	}
	if r.encoding > 0 {
		r.envelope.encoding = string(r.head[:r.encoding])
	}
	if r.attachment > 0 {
		r.envelope.attachment = r.head[r.encoding:]
	}
	im.publish(ctx, f, &r.envelope, r.payload, r.loan)
	return nil
}

func (im *importer) beginRejoin(ctx context.Context, f *inFlow, p part, env envelope) {
	r := &rejoin{part: p, envelope: env}
	f.rejoin = r
	charge := max(p.size+len(env.attachment), min(minRejoinCharge, im.config.Memory))
	if charge > im.config.Memory-im.rejoining {
		im.lose(Oversized, fmt.Errorf("key %q: a sample of %d bytes, beside %d being rejoined, exceeds the memory bound of %d",
			f.key, p.size, im.rejoining, im.config.Memory))
		r.envelope = envelope{}
		return
	}
	if size := p.size - p.envelopeBytes(); env.kind == ipc.KindPut && im.mirrored(f, env.encoding) {
		loan, err := f.mirror.Loan(im.waitFor(ctx, f), size)
		if err != nil {
			im.fail(ctx, f, err)
			r.envelope = envelope{}
			return
		}
		r.loan, r.payload = &loan, loan.Bytes()
	} else {
		r.payload = make([]byte, size)
	}
	r.head, r.charge, im.rejoining = make([]byte, p.envelopeBytes()), charge, im.rejoining+charge
}

// abandon gives up the sample that is being rejoined.
func (im *importer) abandon(f *inFlow) {
	r := f.rejoin
	if r.loan != nil {
		r.loan.Discard()
	}
	if r.charge > 0 { // otherwise it has been counted
		im.lose(Incomplete, fmt.Errorf("key %q: only %d of a sample's %d bytes came", f.key, r.offset, r.size))
	}
	f.rejoin, f.next, im.rejoining = nil, f.next+1, im.rejoining-r.charge
}
