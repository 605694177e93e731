package bridge

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

const (
	maxBatchSamples = 1024
	maxBatchBytes   = 128 << 10 // a batch's last sample may go beyond it

	// maxEnvelopeHeaders is well within the 64 KiB of headers that JetStream stores.
	maxEnvelopeHeaders = 16 << 10
	// maxEscapeGrowth is how many times longer escaping can make a text.
	maxEscapeGrowth = 3
	// headerSlack is room for the headers' frame, the stamp, and what a server adds.
	headerSlack = 256
)

// batch holds copies of the samples that were waiting together. Copying them first
// keeps a stalled server from pinning a publisher's memory.
type batch struct {
	number  uint64 // of the batch that is being sent, or was sent last; the first is 1
	samples []batchedSample
	bodies  []byte // those of the samples, end to end
}

// batchedSample is a sample in a batch.
type batchedSample struct {
	flow     *outFlow
	header   nats.Header
	part     part // says only how much of the envelope is in the body
	bodyEnd  int  // in batch.bodies, where the next sample's body starts
	isReport bool // it is a health report
}

// add copies a sample into the batch. If its encoding and attachment could take more
// than maxHeaderBytes as headers, they go at the start of its body.
func (b *batch) add(f *outFlow, env envelope, payload []byte, maxHeaderBytes int) {
	s := batchedSample{flow: f, isReport: isHealthReport(env.encoding, payload)}
	if maxEscapeGrowth*(len(env.encoding)+len(env.attachment)) > maxHeaderBytes {
		b.bodies = append(b.bodies, env.encoding...)
		b.bodies = append(b.bodies, env.attachment...)
		s.part.encodingBytes = len(env.encoding)
		if env.attachment != nil {
			s.part.attachmentField = len(env.attachment) + 1
		}
		env.encoding = ""
		env.attachment = nil
	}
	b.bodies = append(b.bodies, payload...)
	s.header = env.header()
	s.bodyEnd = len(b.bodies)
	b.samples = append(b.samples, s)
}

func (b *batch) full() bool {
	return len(b.samples) == maxBatchSamples || len(b.bodies) >= maxBatchBytes
}

func (b *batch) reset() {
	clear(b.samples)
	b.samples = b.samples[:0]
	b.bodies = b.bodies[:0]
}

// addToBatch copies a sample into the batch and releases it. It sends the batch if
// that fills it.
func (e *exporter) addToBatch(ctx context.Context, sample ipc.Sample) {
	f := e.flows.get(sourceKey{sample.Source(), sample.Key()})
	env := envelope{sample.Kind(), sample.Priority(), sample.Encoding(), sample.Attachment()}
	readable := true
	if env.encoding == tensor.Encoding {
		env.attachment, readable = e.exportTensor(ctx, f, sample)
	}
	if readable {
		e.batch.add(f, env, sample.Payload(), min(maxEnvelopeHeaders, e.maxPayload/2))
	}
	sample.Release()
	if e.batch.full() {
		e.sendBatch(ctx)
	}
}

// sendBatch sends the batch and empties it. Call it before sending a control message,
// which must not overtake the samples.
func (e *exporter) sendBatch(ctx context.Context) {
	b := &e.batch
	b.number++
	start := 0
	for i := range b.samples {
		s := &b.samples[i]
		body := b.bodies[start:s.bodyEnd]
		start = s.bodyEnd

		f := s.flow
		f.lastReport = nil
		if s.isReport {
			e.exportReport(ctx, f, body[s.part.envelopeBytes():])
		}
		if err := e.sendSample(ctx, s, body); err != nil {
			e.counters.lose(Unsent, err)
			e.maxPayload = int(e.conn.MaxPayload()) // the next server may have another
		}
		f.stamp.number++ // even if it was lost, so that importers count it too
		f.active = true
	}
	b.reset()
}

// sendSample sends a sample as one message, or in parts if need be. Only the first part
// has the sample's headers. Parts of the envelope hold no payload, and go on the control
// subject.
func (e *exporter) sendSample(ctx context.Context, s *batchedSample, body []byte) error {
	f := s.flow
	room := e.maxPayload - headerSlack - len(f.longKey) - headerBytes(s.header)
	if room <= 0 {
		return fmt.Errorf("the server's max_payload of %d bytes leaves no room after the headers", e.maxPayload)
	}
	next := s.part
	if len(body) > room || next.envelopeBytes() > 0 {
		next.size = len(body)
	}
	m := &e.message
	m.flow = f
	m.batch = e.batch.number
	m.header = s.header
	for {
		m.subject = f.subject
		end := min(next.offset+room, len(body))
		if next.offset < next.envelopeBytes() {
			m.subject = f.controlSubject
			end = min(end, next.envelopeBytes())
		}
		m.stamp = f.stamp
		m.stamp.part = next
		m.data = body[next.offset:end]
		m.completesSample = end == len(body)
		if err := e.sender.send(ctx, m); err != nil || m.completesSample {
			return err
		}
		m.header = nil
		next.offset = end
	}
}
