package bridge

import (
	"encoding/base64"
	"math/rand/v2"
	"strings"
)

// On core NATS a header more than doubles the cost of a small message, and even each
// byte of a reply subject shows. So a whole sample's stamp goes in the reply subject,
// and only the first message of a burst has it. A burst is a flow's samples in one
// batch. Its other messages have only its name, and each takes the next number.
//
//	+---+-----------+------------+---------------------------+
//	| ~ | random, 6 | counter, 1 | stamp, only in the first  |
//	+---+-----------+------------+---------------------------+
//	\-- flow's tag -/
//	\------- burst's name -------/
//
// An importer that lacks a burst's first message drops the rest. The flow's next stamp
// counts them as a gap, unless they were published before the importer started.
const (
	burstSign     = "~"
	tagLen        = len(burstSign) + 6
	burstNameLen  = tagLen + 1
	counterDigits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// burst is the latest burst that an exporter has sent of a flow.
type burst struct {
	name    string
	counter int
	batch   uint64 // the number of its batch, or 0 once no message may join it
}

// nextReply returns the reply subject for the flow's next sample, which has the given
// stamp and batch. It starts a new burst unless the sample can join this one.
func (b *burst) nextReply(s *stamp, batch uint64) string {
	// Importers may forget a flow without a proxy, and with it the number that a
	// message without a stamp relies on.
	if b.batch == batch && !s.has(flagNoProxy) {
		return b.name
	}
	if b.name == "" {
		b.name = burstSign + base64.RawURLEncoding.EncodeToString(littleEndian.AppendUint64(nil, rand.Uint64()))
	}
	b.counter = (b.counter + 1) % len(counterDigits)
	text := make([]byte, 0, burstNameLen+maxStampText)
	text = append(text, b.name[:tagLen]...)
	text = append(text, counterDigits[b.counter])
	reply := string(s.appendText(text))
	b.name = reply[:burstNameLen]
	b.batch = batch
	return reply
}

// end makes the flow's next sample start a new burst.
func (b *burst) end() { b.batch = 0 }

// splitReply returns the burst's name and the stamp in a reply subject. Both are empty
// for one that is not a bridge's.
func splitReply(reply string) (burstName, stampText string) {
	if len(reply) < burstNameLen || !strings.HasPrefix(reply, burstSign) {
		return "", ""
	}
	return reply[:burstNameLen], reply[burstNameLen:]
}
