package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
)

const (
	width      = 1920
	height     = 1080
	pixelBytes = 3
	rowBytes   = width * pixelBytes
	frameBytes = height * rowBytes

	// scenePixels is prime, so a row comes back only after that many frames.
	scenePixels = 65521
)

// scene is a strip of noise that both processes can make. Each row of a frame is
// a window on it, so a stale, torn or shifted frame cannot pass for the right one.
var scene = func() []byte {
	noise := make([]byte, scenePixels*pixelBytes+rowBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	return noise
}()

// row returns the pixels that belong in row y of a frame.
func row(number uint64, y int) []byte {
	firstPixel := (number*height + uint64(y)) % scenePixels
	return scene[firstPixel*pixelBytes:][:rowBytes]
}

// draw writes every pixel of the frame with that number.
func draw(frame []byte, number uint64) {
	for y := range height {
		copy(frame[y*rowBytes:], row(number, y))
	}
}

// checkPixels returns an error unless frame is exactly what draw writes for that number.
func checkPixels(frame []byte, number uint64) error {
	if len(frame) != frameBytes {
		return fmt.Errorf("frame %d has %d bytes, not %d", number, len(frame), frameBytes)
	}
	for y := range height {
		if !bytes.Equal(frame[y*rowBytes:][:rowBytes], row(number, y)) {
			return fmt.Errorf("frame %d has wrong pixels in row %d", number, y)
		}
	}
	return nil
}
