// Package keyarg parses and completes the keys and key expressions on shmctl's command
// line. An argument that starts with a slash is an mq topic or pattern, and stands for
// the key that package mq gives it.
package keyarg
