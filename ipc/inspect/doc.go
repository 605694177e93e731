// Package inspect describes a domain at one moment: who talks, who is slow and
// who holds the memory. Get a [Snapshot] from ipc.Inspect.
//
// Who exists, and on which keys, comes from declarations, which can be read
// while their process is stopped. The counts come from each session's own
// report. Sessions answer independently, so the two ends of a busy link may
// disagree by the samples that passed in between.
//
// Names, keys and encodings are other programs' text. Escape them before they
// reach a terminal.
package inspect
