// Command camera draws 1080p frames of a moving square straight into shared
// memory. watch.py, beside it, finds the square in each:
//
//	go run ./examples/camera &
//	python examples/camera/watch.py
package main

import (
	"context"
	"flag"
	"log"
	"time"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

const (
	height     = 1080
	width      = 1920
	channels   = 3   // red, green and blue
	squareSide = 100 // in pixels
)

func main() {
	frames := flag.Int("frames", 90, "how many frames to send, at 30 a second")
	flag.Parse()
	if err := stream(context.Background(), *frames); err != nil {
		log.Fatal(err)
	}
}

// stream waits for a subscriber, sends it the frames and marks the end.
func stream(ctx context.Context, frames int) error {
	session, err := ipc.Open(ipc.Config{})
	if err != nil {
		return err
	}
	defer session.Close() //nolint:errcheck // the stream has been ended, or has failed

	camera, err := tensor.DeclarePublisher(session, "cam/front", tensor.PublisherConfig{
		Slots:     4,
		SlotBytes: height * width * channels,
	})
	if err != nil {
		return err
	}
	if err := camera.WaitSubscribers(ctx, 1); err != nil {
		return err
	}
	layout := tensor.Layout{DType: tensor.Uint8, Shape: []int64{height, width, channels}}
	shutter := time.Tick(time.Second / 30)
	for frame := 1; frame <= frames; frame++ {
		<-shutter
		loan, err := camera.WaitLoan(ctx, layout)
		if err != nil {
			return err
		}
		left := 16 * frame % (width - squareSide)
		top := 9 * frame % (height - squareSide)
		drawSquare(loan.Tensor().Data, left, top)
		if _, err := camera.Emit(ctx, loan, tensor.EmitOptions{FrameID: uint64(frame)}); err != nil {
			return err
		}
	}
	return camera.End()
}

// drawSquare paints a red square on black.
func drawSquare(pixels []byte, left, top int) {
	clear(pixels) // a loan still holds an earlier frame
	for y := top; y < top+squareSide; y++ {
		for x := left; x < left+squareSide; x++ {
			pixels[(y*width+x)*channels] = 255
		}
	}
}
