package bridge

import (
	"encoding/base64"
	"encoding/binary"
	"errors"

	"github.com/samepage-ipc/samepage/ipc"
)

// flowID identifies a flow among all bridges.
type flowID struct {
	origin uint64 // the exporting bridge
	birth  uint64 // when that first saw the flow, in Unix nanoseconds
}

// event is what a message says of its flow.
type event uint8

const (
	eventSample event = iota // a sample, or part of one
	eventAlive               // the flow is idle
	eventEnded               // its publisher called End
	eventClosed              // its publisher or its bridge went away
)

type flags uint8

const (
	// flagNoProxy asks for no proxy, since the publisher has too many keys.
	flagNoProxy flags = 1 << iota
	// flagTentative means that the message before it may not have been stored. If it
	// was not, both are sent again.
	flagTentative
	// flagRepeat marks a message sent again for importers that were away.
	flagRepeat
	// flagReplyStamps means that the flow's whole samples are stamped in their reply subjects.
	flagReplyStamps

	knownFlags = flagNoProxy | flagTentative | flagRepeat | flagReplyStamps
)

// stamp places a message in its flow. Streams store stamps, so the format must not
// change without its version. It is unpadded URL-safe base64 of:
//
//	+---------+-------+-------+-----------+----------+--------+------------------------------------+
//	| version | event | flags | origin, 8 | birth, 8 | number | offset, size, encoding, attachment |
//	+---------+-------+-------+-----------+----------+--------+------------------------------------+
//
// From number on the fields are uvarints, and only a part has the last four.
type stamp struct {
	flow   flowID
	event  event
	flags  flags
	number uint64 // how many samples of the flow came before this message
	part
}

// part places a message in the body of a split sample. The body is the payload,
// after the encoding and the attachment if those are too long for headers.
type part struct {
	offset          int // of this message's data in the body
	size            int // of the body; 0 unless the sample is split
	encodingBytes   int // the length of the encoding in the body
	attachmentField int // the length of the attachment in the body plus one, or 0 for none
}

func (p part) isSplit() bool { return p.size > 0 }

// envelopeBytes returns where the payload starts in the body.
func (p part) envelopeBytes() int { return p.encodingBytes + max(p.attachmentField-1, 0) }

// fits reports whether a message with so many bytes of data can be this part.
func (p part) fits(dataBytes int) bool {
	return dataBytes > 0 &&
		p.offset+dataBytes <= p.size &&
		p.encodingBytes <= ipc.MaxEncoding &&
		p.attachmentField <= ipc.MaxAttachment+1 &&
		p.envelopeBytes() <= p.size
}

const (
	stampVersion = 1

	// Where the fields lie, before base64.
	stampVersionAt = 0
	stampEventAt   = 1
	stampFlagsAt   = 2
	stampOriginAt  = 3
	stampBirthAt   = 11
	stampVarintsAt = 19

	maxStampVarints = 5
	maxStampBytes   = stampVarintsAt + maxStampVarints*binary.MaxVarintLen64
	maxStampText    = (maxStampBytes*8 + 5) / 6

	// varintLimit keeps sums of a stamp's fields from overflowing.
	varintLimit = 1 << 60
)

var littleEndian = binary.LittleEndian

var errBadStamp = errors.New("its stamp is damaged, or of another version")

func (s *stamp) has(f flags) bool { return s.flags&f != 0 }

func (s *stamp) String() string { return string(s.appendText(make([]byte, 0, maxStampText))) }

func (s *stamp) appendText(text []byte) []byte {
	raw := append(make([]byte, 0, maxStampBytes), stampVersion, byte(s.event), byte(s.flags))
	raw = littleEndian.AppendUint64(raw, s.flow.origin)
	raw = littleEndian.AppendUint64(raw, s.flow.birth)
	raw = binary.AppendUvarint(raw, s.number)
	if s.isSplit() {
		for _, field := range [...]int{s.offset, s.size, s.encodingBytes, s.attachmentField} {
			raw = binary.AppendUvarint(raw, uint64(field))
		}
	}
	return base64.RawURLEncoding.AppendEncode(text, raw)
}

// parseStamp reads and checks the stamp of a message with so many bytes of data.
func parseStamp(text string, dataBytes int) (s stamp, err error) {
	if len(text) > maxStampText {
		return s, errBadStamp
	}
	var ( // on the stack, since converting text would allocate
		letters [maxStampText]byte
		raw     [maxStampBytes]byte
	)
	copy(letters[:], text)
	n, err := base64.RawURLEncoding.Decode(raw[:], letters[:len(text)])
	if err != nil || n <= stampVarintsAt || raw[stampVersionAt] != stampVersion {
		return s, errBadStamp
	}
	s.event = event(raw[stampEventAt])
	s.flags = flags(raw[stampFlagsAt])
	s.flow.origin = littleEndian.Uint64(raw[stampOriginAt:])
	s.flow.birth = littleEndian.Uint64(raw[stampBirthAt:])
	if s.event > eventClosed || s.has(^knownFlags) {
		return s, errBadStamp
	}

	var fields [maxStampVarints]int
	count := 0
	for rest := raw[stampVarintsAt:n]; len(rest) > 0; {
		value, size := binary.Uvarint(rest)
		if size <= 0 || count == len(fields) || value >= varintLimit {
			return s, errBadStamp
		}
		fields[count] = int(value)
		count++
		rest = rest[size:]
	}
	s.number = uint64(fields[0])
	if count == 1 {
		return s, nil
	}
	s.part = part{offset: fields[1], size: fields[2], encodingBytes: fields[3], attachmentField: fields[4]}
	if count != len(fields) || s.event != eventSample || !s.fits(dataBytes) {
		return s, errBadStamp
	}
	return s, nil
}
