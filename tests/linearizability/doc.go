// Package linearizability checks that a subscriber behaves as one priority
// queue, however many processes publish to it at once. The tests record when
// each publish and receive began and returned, and have Porcupine look for a
// sequential order that explains the record.
package linearizability
