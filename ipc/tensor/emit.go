package tensor

import (
	"context"

	"github.com/samepage-ipc/samepage/ipc"
)

// Emit gives a loan's tensor to every subscriber that matches, and returns how
// many that was. It uses up the loan, whatever it returns.
//
// It waits for a FIFO without room, and fails as [ipc.Publisher.Publish] does.
// After [ipc.ErrPartial] or [ipc.ErrIndeterminate] the tensor has a sequence
// number and must not be sent again. After any other error, nothing was sent.
func (p *Publisher) Emit(ctx context.Context, l Loan, opts EmitOptions) (reached int, err error) {
	return p.emit(ctx, l, &opts)
}

// emit is Emit without the copy of the options.
func (p *Publisher) emit(ctx context.Context, l Loan, opts *EmitOptions) (reached int, err error) {
	if err := p.checkEmit(opts); err != nil {
		l.Discard()
		return 0, err
	}
	return p.state.emit(ctx, l, opts)
}

// EmitCaptured is [Publisher.Emit] with a reading of the capture clock. The
// options must not hold a time already.
func (p *Publisher) EmitCaptured(ctx context.Context, l Loan, nanos int64, opts EmitOptions) (reached int, err error) {
	if err := p.checkEmitCaptured(&opts); err != nil {
		l.Discard()
		return 0, err
	}
	opts.Capture = Time{Clock: p.state.config.Clock, Nanos: nanos}
	return p.emit(ctx, l, &opts)
}

func (p *Publisher) checkEmitCaptured(opts *EmitOptions) error {
	if err := p.checkNotTransferred(); err != nil {
		return err
	}
	switch {
	case p.state.config.Clock == "":
		return withKey(p.Key(), errNoClock)
	case opts.Capture != Time{}:
		return withKey(p.Key(), invalidf("the options of EmitCaptured hold a capture time already; leave it out, or use Emit"))
	}
	return nil
}

// EmitSample is [Publisher.Emit] with whole metadata, such as that of the sample
// that this one was made from. The runtime replaces all but the EmitOptions.
func (p *Publisher) EmitSample(ctx context.Context, l Loan, md Metadata) (reached int, err error) {
	return p.emit(ctx, l, &md.EmitOptions)
}

// checkEmit returns why the handle cannot emit a tensor with these options.
func (p *Publisher) checkEmit(opts *EmitOptions) error {
	if err := p.checkNotTransferred(); err != nil {
		return err
	}
	return withKey(p.Key(), opts.check(p.state.config.Clock))
}

// emit completes a loan's header with checked options, and publishes it. It uses up the loan.
func (ps *publisherState) emit(ctx context.Context, l Loan, opts *EmitOptions) (reached int, err error) {
	s := l.state
	if s != nil && s.publisher != ps {
		l.Discard()
		return 0, withKey(ps.key, invalidf("the loan came from another publisher, of %q, and has been discarded", s.publisher.key))
	}
	if consumed := l.consume(); !consumed {
		return 0, l.staleError()
	}
	if ps.gpu != nil {
		if ps.config.Memory == Device && !s.committed() {
			s.discard()
			return 0, withKey(ps.key, invalidf("the loan was not committed, and has been discarded; call Commit with the stream that fills it"))
		}
		s.header = s.location.appendTo(s.header)
	}
	if ps.health != nil {
		ps.health.catchUp()
	}
	finishHeader(s.header, opts)
	reached, err = ps.data.Publish(ctx, s.slot, ipc.WithAttachment(s.header))
	s.recycle()
	return reached, err
}
