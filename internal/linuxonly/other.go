//go:build !linux

package linuxonly

var _ int = "samepage is Linux only"
