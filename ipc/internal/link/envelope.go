package link

import "encoding/binary"

// Envelope is what a sample has besides its payload, where that differs from
// what its link says. A cell of the dictionary is one with no attachment. It lies in the publisher's pool, little-endian:
//
//	0 +-------------------+
//	  | attachment length |
//	4 +---------+---------+
//	  | key len | enc len |   from here to the end of the encoding is the label
//	8 +-------+-+---------+
//	  | flags |  key, encoding, attachment
//	9 +-------+
type Envelope struct {
	Key         string // empty: the publisher's
	Encoding    string
	Attachment  []byte // nil differs from empty
	HasEncoding bool
	Delete      bool
}

const (
	flagDelete = 1 << iota
	flagEncoding
	flagAttachment

	labelStart   = 4
	envelopeHead = 9
)

// DefaultLabel is the label of an envelope that changes nothing.
var DefaultLabel = make([]byte, envelopeHead-labelStart)

// Size returns the bytes that Encode writes.
func (e *Envelope) Size() int {
	return envelopeHead + len(e.Key) + len(e.Encoding) + len(e.Attachment)
}

// Encode writes the envelope.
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
	n := envelopeHead
	n += copy(into[n:], e.Key)
	n += copy(into[n:], e.Encoding)
	copy(into[n:], e.Attachment)
}

// SplitEnvelope finds an encoded envelope's attachment, and its label: the part
// that many samples have in common.
func SplitEnvelope(from []byte) (label, attachment []byte, ok bool) {
	if len(from) < envelopeHead {
		return nil, nil, false
	}
	labelEnd := envelopeHead + int(binary.LittleEndian.Uint16(from[4:])) + int(binary.LittleEndian.Uint16(from[6:]))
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
	flags, text := label[envelopeHead-labelStart-1], label[envelopeHead-labelStart:]
	// Its publisher could have changed it between the split and the copy.
	keyLen := min(int(label[0])|int(label[1])<<8, len(text))
	return Envelope{
		Key:         text[:keyLen],
		Encoding:    text[keyLen:],
		HasEncoding: flags&flagEncoding != 0,
		Delete:      flags&flagDelete != 0,
	}
}
