package ipc

import (
	"fmt"
	"strings"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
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
// unread. Priorities run from 0, the default, to [MaxPriority], and one
// publisher can use 64 different ones.
func WithPriority(p int) Option { return Option{kind: priorityOption, number: p} }

// WithEncoding says what the payload is, in place of the publisher's Encoding.
func WithEncoding(e string) Option { return Option{kind: encodingOption, text: e} }

// WithAttachment sends a copy of b, of at most [MaxAttachment] bytes, beside the
// payload. It takes nothing from the pool's budget or slots. An empty attachment
// differs from none, which is nil.
func WithAttachment(b []byte) Option { return Option{kind: attachmentOption, bytes: b} }

// request is a publish's options, checked.
type request struct {
	envelope link.Envelope
	priority int
	hasKey   bool
}

// parse clones any text that goes into an error, so that callers' keys and
// attachments can stay on their stacks.
func (p *Publisher) parse(r request, opts []Option) (request, error) {
	e := r.envelope // not a pointer: what is stored through one escapes
	for i := range opts {
		switch o := &opts[i]; o.kind {
		case keyOption:
			if r.hasKey && e.Key != o.text {
				return r, fmt.Errorf("%w: a sample has one key, not both %q and %q", ErrInvalid, strings.Clone(e.Key), strings.Clone(o.text))
			}
			e.Key, r.hasKey = o.text, true
		case priorityOption:
			r.priority = o.number
		case encodingOption:
			e.Encoding, e.HasEncoding = o.text, true
		case attachmentOption:
			e.Attachment = o.bytes
		}
	}
	switch {
	case uint(r.priority) > MaxPriority:
		return r, fmt.Errorf("%w: priority %d is not between 0 and %d", ErrInvalid, r.priority, MaxPriority)
	case len(e.Encoding) > MaxEncoding:
		return r, fmt.Errorf("%w: an encoding of %d bytes exceeds %d", ErrTooLarge, len(e.Encoding), MaxEncoding)
	case len(e.Attachment) > MaxAttachment:
		return r, fmt.Errorf("%w: an attachment of %d bytes exceeds %d; put the data in the payload",
			ErrTooLarge, len(e.Attachment), MaxAttachment)
	}
	if err := p.checkKey(e.Key, r.hasKey); err != nil {
		return r, err
	}
	if !p.wildcard {
		e.Key = "" // the link says it
	}
	r.envelope = e
	return r, nil
}

func (p *Publisher) checkKey(key string, given bool) error {
	if !given {
		if p.wildcard {
			return twoKinds{fmt.Errorf("%w %q: it has wildcards, so each publish needs WithKey", ErrInvalidKey, p.claim.Key), ErrInvalid}
		}
		return nil
	}
	if err := keyexpr.ValidateKey(key); err != nil {
		return err
	}
	if !p.claim.Everything && !p.matcher.Matches(key) {
		return twoKinds{fmt.Errorf("%w %q: the publisher of %q cannot publish it", ErrInvalidKey, strings.Clone(key), p.claim.Key), ErrInvalid}
	}
	return nil
}
