// Package bridge carries samples between a domain and a NATS server. Its wire
// format is described in docs/bridge.md.
//
// A [Bridge] has an exporter, which subscribes in the domain and sends to NATS, and
// an importer, which publishes in the domain what comes from NATS. Each runs on one
// goroutine, so their parts need no locks. Without [Config.Lossless] they use core
// NATS, and with it a JetStream stream:
//
//	                   +-> coreSender --- core NATS -> inbox --------+
//	domain -> exporter |                                             | importer -> republisher -> domain
//	                   +-> streamSender - JetStream -> streamReader -+
//
// A flow is the samples of one publisher on one key. The exporter gives each message
// a stamp that names its flow and numbers its sample, so the importer can tell a gap
// or a repeat whichever keys it has chosen. The importer gives each flow a publisher
// of its own, the proxy, which ends as the original did. A sample that is too large
// for one message is split into parts, and reassembled. Control messages carry no
// payload: they say that a flow is idle, or has ended.
//
// No sample travels in a loop, because a bridge does not export what its own session
// published, does not import its own messages, and shares no key with another bridge
// in its domain.
package bridge
