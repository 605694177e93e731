// Package oracle checks three promises of docs/reliability.md while processes are
// being killed: that every sample is delivered or counted (3), that order holds (4),
// and that a held sample never changes (5).
//
// A publisher sends through a [Writer], which labels each payload and records in a
// shared [Journal] when each publish begins and returns. A subscriber receives
// through a [Reader], which compares its samples and its counts with the journal.
// All use one [Key]. Each writer and reader has a small ID, which passes to its
// successor when it finishes or dies.
package oracle
