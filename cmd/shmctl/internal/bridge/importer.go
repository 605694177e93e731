package bridge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// forgetFactor is how many times longer than its proxy a silent flow is remembered.
// Its number tells gaps and repeats if the exporter returns.
const forgetFactor = 100

// importer turns messages from NATS, which it does not trust, into samples in order.
// One goroutine runs it. The contexts of its methods bound their waits for local
// subscribers.
type importer struct {
	config       *Config
	counters     *counters
	origin       uint64            // this bridge's
	matchers     []keyexpr.Matcher // for Config.In
	subscribedAt uint64            // in Unix nanoseconds

	flows       inFlows
	plain       inFlow // stands for all that plain clients send, and takes each message's key
	reassembler *reassembler
	republisher *republisher
	clock       clockOffset

	warnOfLostStamps sync.Once
}

func newImporter(config *Config, counters *counters, session *ipc.Session, origin uint64) *importer {
	republisher := &republisher{config: config, counters: counters, session: session}
	im := &importer{
		config:      config,
		counters:    counters,
		origin:      origin,
		flows:       newInFlows(),
		plain:       inFlow{noProxy: true},
		reassembler: &reassembler{config: config, counters: counters, republisher: republisher},
		republisher: republisher,
	}
	for _, expr := range config.In {
		im.matchers = append(im.matchers, keyexpr.Compile(expr))
	}
	return im
}

// handle imports one message, or counts it as lost. It and the methods that it calls
// use errors only for malformed messages.
func (im *importer) handle(ctx context.Context, m *nats.Msg) {
	path := pathIn(m.Subject, im.config.Prefix)
	burstName, stampText := splitReply(m.Reply)
	stampText = cmp.Or(stampText, m.Header.Get(headerStamp))
	var err error
	switch {
	case stampText != "":
		err = im.handleStamped(ctx, m, path, burstName, stampText)
	case burstName != "":
		err = im.handleInBurst(ctx, m, path, burstName)
	default:
		err = im.handlePlain(ctx, m, path)
	}
	if err != nil {
		im.counters.lose(Malformed, fmt.Errorf("a message on %.200q: %w", m.Subject, err))
	}
}

// handlePlain imports a message from a client that is not a bridge.
func (im *importer) handlePlain(ctx context.Context, m *nats.Msg, path string) error {
	if err := im.setKey(&im.plain, path, m.Header); err != nil || !im.plain.wanted {
		return err
	}
	return im.publishWhole(ctx, &im.plain, m)
}

// handleInBurst imports a message that follows the first of its burst.
func (im *importer) handleInBurst(ctx context.Context, m *nats.Msg, path, burstName string) error {
	f := im.flows.findByBurst(burstName, path)
	if f == nil { // the flow's next stamp counts it
		return nil
	}
	f.next++
	f.missedHeartbeats = 0
	return im.publishWhole(ctx, f, m)
}

// handleStamped imports a message that has a stamp: a control message, a part, or a
// whole sample, which may start a burst.
func (im *importer) handleStamped(ctx context.Context, m *nats.Msg, path, burstName, stampText string) error {
	s, err := parseStamp(stampText, len(m.Data))
	if err != nil {
		return err
	}
	if s.flow.origin == im.origin { // JetStream ignores NoEcho
		return nil
	}
	f, err := im.flowOf(&s, path, m.Header)
	if err != nil {
		return err
	}
	f.missedHeartbeats = 0
	if !f.wanted || f.ended {
		return nil
	}
	if im.config.Lossless && s.has(flagReplyStamps) {
		im.treatAsPlain(f, &s)
		if !s.isSplit() {
			return nil
		}
	}
	due := im.advanceTo(f, &s)
	if !due {
		return nil
	}

	im.flows.setBurst(f, "")
	switch {
	case s.event == eventAlive:
		return nil
	case s.event != eventSample:
		im.endFlow(f, s.event)
		return nil
	case s.isSplit():
		complete, err := im.reassembler.add(ctx, f, s.part, m)
		if complete != nil {
			im.publish(ctx, f, &complete.envelope, complete.payload, complete.loan)
		}
		return err
	default:
		f.next++
		im.flows.setBurst(f, burstName)
		return im.publishWhole(ctx, f, m)
	}
}

// flowOf returns the flow that a stamp names, and adds it if it is new.
func (im *importer) flowOf(s *stamp, path string, h nats.Header) (*inFlow, error) {
	if f := im.flows.find(s.flow); f != nil {
		if f.path != path {
			return nil, fmt.Errorf("it belongs with the key %.200q", f.key)
		}
		return f, nil
	}
	f := &inFlow{id: s.flow, noProxy: s.has(flagNoProxy)}
	if err := im.setKey(f, path, h); err != nil {
		return nil, err
	}
	switch {
	case s.flow.birth < im.subscribedAt:
		// What went by before this bridge started is no loss, and an end from that
		// time is not passed on.
		f.next = s.number
		f.ended = s.has(flagRepeat) && s.event != eventSample
	case s.has(flagNoProxy | flagTentative):
		f.next = s.number // this importer may have known the flow, and forgotten it
	}
	im.flows.add(f)
	return f, nil
}

// setKey gives a flow the key of a message, and works out whether that is wanted.
func (im *importer) setKey(f *inFlow, path string, h nats.Header) error {
	if path == f.path && path != longPath && path != "" {
		return nil
	}
	key, err := keyOf(path, h.Get(headerKey))
	if err != nil {
		return err
	}
	f.path = path
	f.key = key
	f.wanted = slices.ContainsFunc(im.matchers, func(m keyexpr.Matcher) bool { return m.Matches(key) })
	return nil
}

// treatAsPlain stops looking for gaps in a flow whose whole samples lost their stamps in
// the stream, and so pass for a plain client's. Its numbers serve only to reassemble the
// split samples.
func (im *importer) treatAsPlain(f *inFlow, s *stamp) {
	im.warnOfLostStamps.Do(func() {
		im.config.Logger.Warn("a sending bridge has neither --lossless nor --header-stamps, so its ends and gaps will not show here", "key", f.key)
	})
	f.noProxy = true
	if s.number > f.next {
		im.reassembler.abandon(f)
	}
	f.next = max(f.next, s.number)
}

// advanceTo moves a flow on to a stamp, and counts what that skips as lost. It reports
// whether the stamp's message is then the one that is due.
func (im *importer) advanceTo(f *inFlow, s *stamp) (due bool) {
	dueOffset := 0
	if f.partial != nil {
		dueOffset = f.partial.nextPart.offset
	}
	if s.number == f.next && s.offset == dueOffset {
		return true
	}
	isRepeat := s.number < f.next || s.number == f.next && s.offset < dueOffset
	if isRepeat || s.has(flagTentative) { // a tentative one comes again, after what it overtook
		return false
	}

	im.reassembler.abandon(f)
	if s.number > f.next {
		missing := s.number - f.next
		im.counters.loseMany(Gap, missing, fmt.Errorf("key %q: %d of one publisher's first %d samples never came", f.key, missing, s.number))
		f.next = s.number
	}
	if s.offset > 0 && s.number == f.next {
		im.counters.lose(Incomplete, fmt.Errorf("key %q: the start of a sample never came", f.key))
		f.next++
	}
	return s.offset == 0
}

// publishWhole publishes a sample that came in one message.
func (im *importer) publishWhole(ctx context.Context, f *inFlow, m *nats.Msg) (err error) {
	var env envelope
	if len(m.Header) > 0 {
		env, err = parseEnvelope(m.Header)
		if err != nil {
			return err
		}
	}
	im.publish(ctx, f, &env, m.Data, nil)
	return nil
}

// publish publishes a sample in the domain. If loan is not nil, the payload lies in it.
func (im *importer) publish(ctx context.Context, f *inFlow, env *envelope, payload []byte, loan *ipc.Loan) {
	if isHealthReport(env.encoding, payload) {
		im.importReport(f, payload)
	}
	im.republisher.publish(ctx, f, env, payload, loan)
}

// endFlow ends a flow's proxy as its original ended.
func (im *importer) endFlow(f *inFlow, how event) {
	im.republisher.proxyFor(f, "") // a publisher that sent nothing ends too
	f.ended = true
	im.release(f, how)
}

// release frees what a flow holds: its partial sample and its proxy.
func (im *importer) release(f *inFlow, how event) {
	im.reassembler.abandon(f)
	im.republisher.closeProxy(f, how)
}

// expireSilentFlows closes the flows whose exporters have gone silent. Call it once in
// each heartbeat interval in which their heartbeats could have come.
func (im *importer) expireSilentFlows() {
	for _, f := range im.flows.byID {
		f.missedHeartbeats++
		if f.missedHeartbeats <= im.config.maxMissedHeartbeats {
			continue
		}
		if f.proxy != nil {
			im.config.Logger.Warn("closing a publisher whose bridge has gone silent", "key", f.key)
		}
		im.release(f, eventClosed)
		if f.missedHeartbeats > forgetFactor*im.config.maxMissedHeartbeats {
			im.flows.remove(f)
		}
	}
}

func (im *importer) close() {
	for _, f := range im.flows.byID {
		if f.partial != nil && im.config.resumable() {
			im.reassembler.discard(f) // it is no loss, since the successor gets it again
		}
		im.release(f, eventClosed)
	}
	im.republisher.deadline.stop()
}
