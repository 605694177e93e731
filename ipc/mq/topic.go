package mq

import (
	"strings"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// Key returns the ipc key of a topic, or the key expression of a pattern.
//
// The leading slash goes, "+" becomes "*" and a final "*" becomes "*/**". A byte
// that a key cannot hold becomes "~" and two hexadecimal digits, so "/a/$5" is
// "a/~245". The result may have at most [keyexpr.MaxLen] bytes.
func Key(topicOrPattern string) (string, error) {
	key, _, err := translate(topicOrPattern)
	return key, err
}

// Topic returns the topic of a concrete ipc key, undoing [Key]. A level that Key
// could not have written is left as it is.
func Topic(key string) string {
	if strings.IndexByte(key, escapeMark) < 0 {
		return "/" + key
	}
	var topic strings.Builder
	topic.Grow(len(key) + 1)
	for chunk := range strings.SplitSeq(key, "/") {
		topic.WriteByte('/')
		topic.WriteString(unescape(chunk))
	}
	return topic.String()
}

// checkStart returns an error for a topic that is empty or has no leading slash.
func checkStart(topic string) error {
	switch {
	case topic == "":
		return errEmptyTopic
	case topic[0] != '/':
		return badTopic(topic, `does not start with "/"`)
	}
	return nil
}

// translate is [Key], and also reports whether the topic has a wildcard level.
func translate(topic string) (key string, wildcard bool, err error) {
	if isPlain(topic) {
		return topic[1:], false, nil
	}
	if err := checkStart(topic); err != nil {
		return "", false, err
	}
	out := make([]byte, 0, 128)
	for rest, more := topic[1:], true; more; {
		var level string
		level, rest, more = strings.Cut(rest, "/")
		switch {
		case level == "":
			return "", false, badTopic(topic, "has an empty level; remove the doubled or final slash")
		case strings.IndexByte(level, 0) >= 0:
			return "", false, badTopic(topic, "holds a NUL byte")
		case level == "+":
			out = append(out, '*')
			wildcard = true
		case level == "*" && !more:
			out = append(out, "*/**"...)
			wildcard = true
		default:
			out = appendEscaped(out, level)
		}
		if more {
			out = append(out, '/')
		}
	}
	if len(out) > keyexpr.MaxLen {
		return "", false, topicTooLong(topic, len(out))
	}
	return string(out), wildcard, nil
}

// The classes of a topic's bytes, as bits. An ordinary byte has neither.
const (
	slashClass   = 1
	specialClass = 2 // it may be invalid, be a wildcard or need an escape
)

var byteClasses = func() (classes [256]uint8) {
	for b := range classes {
		if b == 0 || b == '+' || isEscapable(byte(b)) {
			classes[b] = specialClass
		}
	}
	classes['/'] = slashClass
	return classes
}()

// isPlain reports whether a topic is of the usual kind, whose key is all but its first byte.
// It is the fast path of translate, and does not branch on the bytes.
func isPlain(topic string) bool {
	if topic == "" || topic[0] != '/' || len(topic)-1 > keyexpr.MaxLen {
		return false
	}
	var faults, previous uint8
	for i := range len(topic) {
		class := byteClasses[topic[i]]
		faults |= class & (previous | specialClass) // a special byte, or a slash after a slash
		previous = class
	}
	return faults|previous == 0 // previous shows a final slash
}
