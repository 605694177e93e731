package ipc

import (
	"fmt"
	"strings"

	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// Option adjusts one publish. It is a plain value, so passing one allocates
// nothing. The zero Option does nothing.
type Option struct {
	kind   optionKind
	number int
	text   string
	bytes  []byte
}

type optionKind uint8

const (
	keyOption optionKind = iota + 1
	priorityOption
	encodingOption
	attachmentOption
)

// WithKey publishes under a concrete key that the publisher's expression matches.
func WithKey(key string) Option { return Option{kind: keyOption, text: key} }

// WithPriority lets the sample pass those of lower priority that are still
// unread. Priorities run from 0, the default, to [MaxPriority], and a
// subscriber can have unread samples of 64 different ones from one publisher.
func WithPriority(p int) Option { return Option{kind: priorityOption, number: p} }

// WithEncoding says what the payload is, in place of the publisher's Encoding.
func WithEncoding(e string) Option { return Option{kind: encodingOption, text: e} }

// WithAttachment sends a copy of b, of at most [MaxAttachment] bytes, beside the
// payload. It takes nothing from the pool's budget or slots. An empty attachment
// differs from none, which is nil.
func WithAttachment(b []byte) Option { return Option{kind: attachmentOption, bytes: b} }

// request is a publish's options.
type request struct {
	label      fanout.Label
	hasKey     bool
	priority   int
	attachment []byte
}

// parse adds options to a request, and checks all but the key. It clones any text that goes into an
// error, and returns a copy, so that callers' keys and attachments can stay on their stacks.
func parse(r request, opts []Option) (request, error) {
	for i := range opts {
		switch o := &opts[i]; o.kind {
		case keyOption:
			if r.hasKey && r.label.Key != o.text {
				return r, fmt.Errorf("%w: a sample has one key, not both %q and %q",
					ErrInvalidKey, strings.Clone(r.label.Key), strings.Clone(o.text))
			}
			r.label.Key, r.hasKey = o.text, true
		case priorityOption:
			r.priority = o.number
		case encodingOption:
			r.label.Encoding, r.label.HasEncoding = o.text, true
		case attachmentOption:
			r.attachment = o.bytes
		}
	}
	switch {
	case uint(r.priority) > MaxPriority:
		return r, fmt.Errorf("%w: priority %d is not between 0 and %d", ErrInvalid, r.priority, MaxPriority)
	case len(r.label.Encoding) > MaxEncoding:
		return r, fmt.Errorf("%w: an encoding of %d bytes exceeds %d", ErrTooLarge, len(r.label.Encoding), MaxEncoding)
	case len(r.attachment) > MaxAttachment:
		return r, fmt.Errorf("%w: an attachment of %d bytes exceeds %d; put the data in the payload",
			ErrTooLarge, len(r.attachment), MaxAttachment)
	}
	return r, nil
}

// topicOf returns a request's topic. A key is checked only the first time that it is used.
func (p *Publisher) topicOf(r *request) (*fanout.Topic, error) {
	if r.label.Key == "" && (r.hasKey || p.wildcard) { // the dictionary would take that for the publisher's own key
		return nil, p.keys.check(r)
	}
	if topic := p.out.Topics.Find(&r.label); topic != nil {
		return topic, nil
	}
	if err := p.keys.check(r); err != nil {
		return nil, err
	}
	if p.out.Stopped() {
		return nil, p.out.ClosedError()
	}
	return p.out.Topics.Add(&r.label), nil
}

// keyChecker knows which keys a publisher may publish.
type keyChecker struct {
	expr    string // the publisher's
	matcher keyexpr.Matcher
	anyKey  bool // it is the publisher behind Session.Put
}

// check returns why a request's key, or its lack of one, will not do.
func (c *keyChecker) check(r *request) error {
	if !r.hasKey {
		if !keyexpr.IsConcrete(c.expr) {
			return fmt.Errorf("%w %q: it has wildcards, so each publish needs WithKey", ErrInvalidKey, c.expr)
		}
		return nil
	}
	key := r.label.Key
	if err := keyexpr.ValidateKey(key); err != nil {
		return err
	}
	if !c.anyKey && !c.matcher.Matches(key) {
		return fmt.Errorf("%w %q: the publisher of %q cannot publish it", ErrInvalidKey, strings.Clone(key), c.expr)
	}
	return nil
}
