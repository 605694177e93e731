package bridge

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/internal/healthreport"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// maxProxies bounds descriptors and mappings. Further flows go through Session.Put.
const maxProxies = 1024

// republisher publishes an importer's samples in the domain, and counts each as
// published or lost. It owns the flows' proxies.
type republisher struct {
	config   *Config
	counters *counters
	session  *ipc.Session

	proxies       int
	warnOfNoProxy sync.Once
	deadline      sharedDeadline
	loans         [maxDelivery]ipc.Loan // for publishBulk
	// interrupted means that the bridge's stopping cut a publish short, and that the
	// sample is left for its successor.
	interrupted bool
}

// proxyFor returns a flow's proxy, which it declares with the given encoding if there
// is none yet. It returns nil for a flow that cannot have one.
func (p *republisher) proxyFor(f *inFlow, encoding string) *ipc.Publisher {
	if f.noProxy {
		return nil
	}
	if f.proxy != nil {
		return f.proxy
	}
	proxy, err := p.declareProxy(f.key, encoding)
	if err != nil {
		f.noProxy = true
		p.warnOfNoProxy.Do(func() {
			p.config.Logger.Warn("some publishers' ends will not cross, though their samples do", "key", f.key, "cause", err)
		})
		return nil
	}
	f.proxy = proxy
	f.proxyEncoding = encoding
	p.proxies++
	return proxy
}

func (p *republisher) declareProxy(key, encoding string) (*ipc.Publisher, error) {
	if p.proxies == maxProxies {
		return nil, errors.New("too many are mirrored already")
	}
	config := ipc.PublisherConfig{
		PoolBytes:  p.config.Memory,
		Encoding:   encoding,
		Timestamps: encoding == tensor.Encoding,
		Exclusive:  true,
	}
	if strings.HasSuffix(key, healthreport.Suffix) {
		config.History = 1 // the latest report is for later subscribers too
	}
	return p.session.DeclarePublisher(key, config)
}

// closeProxy ends or closes a flow's proxy, if it has one.
func (p *republisher) closeProxy(f *inFlow, how event) {
	if f.proxy == nil {
		return
	}
	finish := f.proxy.Close
	if how == eventEnded {
		finish = f.proxy.End
	}
	if err := finish(); err != nil {
		p.config.Logger.Warn("closing a publisher", "key", f.key, "cause", err)
	}
	f.proxy = nil
	p.proxies--
}

// proxyForSample returns the proxy that publishes a sample, or nil if the session does,
// as for every delete.
func (p *republisher) proxyForSample(f *inFlow, env *envelope) *ipc.Publisher {
	if env.kind != ipc.KindPut {
		return nil
	}
	return p.proxyFor(f, env.encoding)
}

// buffer returns memory for a sample's payload, and the loan that it lies in if a proxy
// will publish it. It returns false, having counted the loss, if no loan can be had.
func (p *republisher) buffer(ctx context.Context, f *inFlow, env *envelope, size int) (payload []byte, _ *ipc.Loan, ok bool) {
	proxy := p.proxyForSample(f, env)
	if proxy == nil {
		return make([]byte, size), nil, true
	}
	loan, err := proxy.Loan(p.waitContext(ctx, f), size)
	if err != nil {
		p.countFailure(ctx, f, err)
		return nil, nil, false
	}
	return loan.Bytes(), &loan, true
}

// publish publishes one sample. If loan is not nil, the payload lies in it.
func (p *republisher) publish(ctx context.Context, f *inFlow, env *envelope, payload []byte, loan *ipc.Loan) {
	proxy := p.proxyForSample(f, env)
	options := make([]ipc.Option, 0, 3)
	if env.priority != 0 {
		options = append(options, ipc.WithPriority(env.priority))
	}
	if env.attachment != nil {
		options = append(options, ipc.WithAttachment(env.attachment))
	}
	if proxy == nil || env.encoding != f.proxyEncoding {
		options = append(options, ipc.WithEncoding(env.encoding))
	}

	wait := p.waitContext(ctx, f)
	var err error
	switch {
	case loan != nil:
		_, err = f.proxy.Publish(wait, *loan, options...)
	case proxy != nil:
		_, err = proxy.Put(wait, payload, options...)
	case env.kind == ipc.KindDelete:
		_, err = p.session.Delete(wait, f.key, options...)
	default:
		_, err = p.session.Put(wait, f.key, payload, options...)
	}
	if err != nil {
		p.countFailure(ctx, f, err)
		return
	}
	f.blocked = false
	p.counters.in.Add(1)
}

// publishBulk publishes the first messages of a bulk together. It returns how many it
// has published or counted as lost, which is at least one.
func (p *republisher) publishBulk(ctx context.Context, b bulk) (handled int) {
	wait, stop := withStallTimeout(ctx, b.flow.proxy, p.config.Patience)
	defer stop()
	published, err := p.putBatch(wait, b.flow.proxy, b.messages, b.loanSize)
	p.counters.in.Add(uint64(published))
	if err != nil {
		p.countFailure(ctx, b.flow, err)
		return min(published+1, len(b.messages))
	}
	return published
}

// putBatch publishes the data of as many messages as it gets loans for, and returns how
// many reached every subscriber. An error is about the message after those.
func (p *republisher) putBatch(ctx context.Context, proxy *ipc.Publisher, messages []*nats.Msg, loanSize int) (published int, err error) {
	loaned, err := proxy.LoanBatch(ctx, loanSize, p.loans[:len(messages)])
	if err != nil {
		return 0, err
	}
	loans := p.loans[:loaned]
	for i, loan := range loans {
		loan.Truncate(copy(loan.Bytes(), messages[i].Data))
	}
	published, err = proxy.PublishBatch(ctx, loans)
	clear(loans)
	if errors.Is(err, ipc.ErrPartial) {
		published--
	}
	return published, err
}

// waitContext returns the context that bounds a wait for a flow's subscribers. Unless
// the bridge is lossless, a flow that has timed out does not wait again until a publish
// succeeds, so a stuck subscriber holds up the other flows only once.
func (p *republisher) waitContext(ctx context.Context, f *inFlow) context.Context {
	switch {
	case p.config.Lossless:
		return ctx
	case f.blocked:
		return expired
	}
	return p.deadline.atLeast(ctx, p.config.Patience)
}

// countFailure counts a sample that could not be loaned or published, and notes whether
// its flow is blocked.
func (p *republisher) countFailure(ctx context.Context, f *inFlow, err error) {
	f.blocked = errors.Is(err, ipc.ErrFull) || errors.Is(err, ipc.ErrExhausted)
	switch {
	case f.blocked && ctx.Err() != nil && p.config.resumable():
		p.interrupted = true
	case errors.Is(err, ipc.ErrTooLarge):
		p.counters.lose(Oversized, err)
	default:
		p.counters.lose(Refused, err)
	}
}
