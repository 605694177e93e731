package main

import (
	"testing"

	"github.com/samepage-ipc/samepage/bench/peers/traffic"
)

func TestEveryByteOfAMixedPayloadIsWrittenAndChecked(t *testing.T) {
	const value = 0x0807060504030201
	for size := traffic.MinBytes; size <= traffic.MaxBytes; size++ {
		buffer := make([]byte, size+1)
		payload := buffer[:size]
		fillMixed(payload, value)
		if buffer[size] != 0 {
			t.Fatalf("%d B: the byte after the payload was written", size)
		}
		if !matchesMixed(payload, size, value) || matchesMixed(buffer, size, value) {
			t.Fatalf("%d B: the right length must pass, and no other", size)
		}
		for i := range payload {
			if want := byte(i%8 + 1); payload[i] != want {
				t.Fatalf("%d B: byte %d is %d, not %d", size, i, payload[i], want)
			}
			payload[i]++
			if matchesMixed(payload, size, value) {
				t.Fatalf("%d B: byte %d is not readValue", size, i)
			}
			payload[i]--
		}
	}
}
