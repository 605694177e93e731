// Package input reads messages from a stream whose length is not known beforehand,
// such as standard input. [ReadAll] makes one message of the stream, and [Lines] makes
// one of each line.
//
// Both take a limit, so that an endless message is an error and does not use up the
// machine's memory.
package input
