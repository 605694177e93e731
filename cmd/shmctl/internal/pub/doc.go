// Package pub does the work of "shmctl pub".
//
// [Run] takes messages from a source (a fixed message, a file or the lines of a
// stream) and adds each to an outbox. The outbox waits until its pacer says that the
// message is due, loans memory for it, and publishes the loans in batches. At the end,
// Run waits until groups have finished with the messages that they were given.
package pub
