package link

import "encoding/binary"

// Envelope is a sample's attachment, and its key and encoding where those differ from what the
// link's [Hello] gives. The publisher writes it to its pool, little-endian:
//
//	0 +-------------------+
//	  | attachment length |
//	4 +---------+---------+
//	  | key len | enc len |   from here to the end of the encoding is the label
//	8 +-------+-+---------+
//	  | flags |  key, encoding, attachment
//	9 +-------+
//
// The label is the part that many samples have in common, by which a subscriber caches topics.
type Envelope struct {
	Key         string // empty for the publisher's own
	Encoding    string
	Attachment  []byte // nil differs from empty
	HasEncoding bool
	Delete      bool
}

const (
	flagDelete = 1 << iota
	flagEncoding
	flagAttachment
)

const (
	labelStart          = 4
	envelopeHeaderBytes = 9
)

// DefaultLabel is the label of [DefaultTopic]: an envelope that overrides nothing.
var DefaultLabel = make([]byte, envelopeHeaderBytes-labelStart)

// Size returns the bytes that Encode writes.
func (e *Envelope) Size() int {
	return envelopeHeaderBytes + len(e.Key) + len(e.Encoding) + len(e.Attachment)
}

// Encode writes the envelope to a buffer of at least Size bytes.
func (e *Envelope) Encode(into []byte) {
	var flags byte
	if e.Delete {
		flags |= flagDelete
	}
	if e.HasEncoding {
		flags |= flagEncoding
	}
	if e.Attachment != nil {
		flags |= flagAttachment
	}
	binary.LittleEndian.PutUint32(into, uint32(len(e.Attachment)))
	binary.LittleEndian.PutUint16(into[4:], uint16(len(e.Key)))
	binary.LittleEndian.PutUint16(into[6:], uint16(len(e.Encoding)))
	into[8] = flags
	n := envelopeHeaderBytes
	n += copy(into[n:], e.Key)
	n += copy(into[n:], e.Encoding)
	copy(into[n:], e.Attachment)
}

// SplitEnvelope returns the label and the attachment of an encoded envelope, without copying.
// It reports false if the envelope does not fit in the given bytes.
func SplitEnvelope(from []byte) (label, attachment []byte, ok bool) {
	if len(from) < envelopeHeaderBytes {
		return nil, nil, false
	}
	labelEnd := envelopeHeaderBytes + int(binary.LittleEndian.Uint16(from[4:])) + int(binary.LittleEndian.Uint16(from[6:]))
	end := labelEnd + int(binary.LittleEndian.Uint32(from))
	if end > len(from) {
		return nil, nil, false
	}
	if from[8]&flagAttachment != 0 {
		attachment = from[labelEnd:end:end]
	}
	return from[labelStart:labelEnd], attachment, true
}

// ParseLabel decodes a copy of a label from [SplitEnvelope].
func ParseLabel(label string) Envelope {
	const textStart = envelopeHeaderBytes - labelStart
	flags := label[textStart-1]
	text := label[textStart:]
	// The publisher could have changed the length between the split and the copy.
	keyLen := min(int(label[0])|int(label[1])<<8, len(text))
	return Envelope{
		Key:         text[:keyLen],
		Encoding:    text[keyLen:],
		HasEncoding: flags&flagEncoding != 0,
		Delete:      flags&flagDelete != 0,
	}
}
