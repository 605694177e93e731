// Package bridge carries samples between a domain and a NATS server. Its wire
// format is described in docs/bridge.md.
//
// The unit that it follows is the flow: the samples of one publisher on one key.
// The exporter numbers a flow's samples, so the importer can tell a gap or a
// repeat whichever keys it has chosen. The importer gives each flow a publisher
// of its own, the mirror, which ends as the original did.
//
// Nothing goes round, because a bridge does not export what its own session
// published, does not import its own messages, and shares no key with another
// bridge in its domain.
package bridge
