package bridge

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/ipc"
)

// minReservedBytes is the least that a reassembly counts against the memory bound,
// which so limits their number too.
const minReservedBytes = 64 << 10

// reassembly is a split sample, of which some parts have come.
type reassembly struct {
	nextPart      part // its offset is how many bytes of the body have come
	envelope      envelope
	head          []byte    // the body before the payload
	payload       []byte    // the loan's bytes, if there is a loan
	loan          *ipc.Loan // nil for a flow without a proxy
	reservedBytes int       // against the memory bound
}

// skipped reports whether the sample has been counted as lost already. Its parts are
// then followed, but not kept.
func (r *reassembly) skipped() bool { return r.reservedBytes == 0 }

// write appends a part's data to the body.
func (r *reassembly) write(data []byte) {
	offset := r.nextPart.offset
	r.nextPart.offset += len(data)
	if r.skipped() {
		return
	}
	n := copy(r.head[min(offset, len(r.head)):], data)
	copy(r.payload[max(offset-len(r.head), 0):], data[n:])
}

// completeEnvelope adds to the envelope what came in the body.
func (r *reassembly) completeEnvelope() {
	encodingBytes := r.nextPart.encodingBytes
	if encodingBytes > 0 {
		r.envelope.encoding = string(r.head[:encodingBytes])
	}
	if r.nextPart.attachmentField > 0 {
		r.envelope.attachment = r.head[encodingBytes:]
	}
}

// reassembler joins the parts of split samples, within the memory bound. Where it can,
// it does so in a loan, which saves a copy.
type reassembler struct {
	config        *Config
	counters      *counters
	republisher   *republisher
	reservedBytes int // by all reassemblies
}

// add takes the part of f that is due. It returns the sample if that completes it, and
// an error if the message is malformed.
func (a *reassembler) add(ctx context.Context, f *inFlow, p part, m *nats.Msg) (complete *reassembly, err error) {
	if f.partial == nil {
		env, err := parseEnvelope(m.Header)
		if err != nil {
			f.next++
			return nil, err
		}
		f.partial = a.begin(ctx, f, p, env)
	}
	r := f.partial
	if p != r.nextPart {
		return nil, errors.New("it disagrees with the earlier parts of its sample")
	}
	r.write(m.Data)
	if r.nextPart.offset < p.size {
		return nil, nil
	}
	a.detach(f)
	if r.skipped() {
		return nil, nil
	}
	r.completeEnvelope()
	return r, nil
}

// begin finds memory for a sample, given its first part. If there is none, it counts the
// loss and returns a reassembly that is skipped.
func (a *reassembler) begin(ctx context.Context, f *inFlow, first part, env envelope) *reassembly {
	r := &reassembly{nextPart: first}
	needed := max(first.size+len(env.attachment), min(minReservedBytes, a.config.Memory))
	if needed > a.config.Memory-a.reservedBytes {
		a.counters.lose(Oversized, fmt.Errorf("key %q: a sample of %d bytes, beside %d being rejoined, exceeds the memory bound of %d",
			f.key, first.size, a.reservedBytes, a.config.Memory))
		return r
	}
	payload, loan, ok := a.republisher.buffer(ctx, f, &env, first.size-first.envelopeBytes())
	if !ok {
		return r
	}
	r.envelope = env
	r.head = make([]byte, first.envelopeBytes())
	r.payload = payload
	r.loan = loan
	r.reservedBytes = needed
	a.reservedBytes += needed
	return r
}

// abandon discards f's partial sample, if it has one, and counts it as lost.
func (a *reassembler) abandon(f *inFlow) {
	r := f.partial
	if r == nil {
		return
	}
	if !r.skipped() {
		a.counters.lose(Incomplete, fmt.Errorf("key %q: only %d of a sample's %d bytes came", f.key, r.nextPart.offset, r.nextPart.size))
	}
	a.discard(f)
}

// discard frees f's partial sample.
func (a *reassembler) discard(f *inFlow) {
	if loan := f.partial.loan; loan != nil {
		loan.Discard()
	}
	a.detach(f)
}

// detach moves f on from its partial sample, and frees that one's share of the memory bound.
func (a *reassembler) detach(f *inFlow) {
	a.reservedBytes -= f.partial.reservedBytes
	f.partial = nil
	f.next++
}
