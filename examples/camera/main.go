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

const height, width, channels, side = 1080, 1920, 3, 100

func main() {
	frames := flag.Int("frames", 90, "how many frames to send, at 30 a second")
	flag.Parse()
	if err := film(context.Background(), *frames); err != nil {
		log.Fatal(err)
	}
}

func film(ctx context.Context, frames int) error {
	session, err := ipc.Open(ipc.Config{})
	if err != nil {
		return err
	}
	defer session.Close() //nolint:errcheck // the stream has been ended, or has failed

	camera, err := tensor.DeclarePublisher(session, "cam/front", tensor.PublisherConfig{Slots: 4, SlotBytes: height * width * channels})
	if err != nil {
		return err
	}
	if err := camera.WaitSubscribers(ctx, 1); err != nil {
		return err
	}
	shutter := time.Tick(time.Second / 30)
	for frame := 1; frame <= frames; frame++ {
		<-shutter
		loan, err := camera.WaitLoan(ctx, tensor.Layout{DType: tensor.Uint8, Shape: []int64{height, width, channels}})
		if err != nil {
			return err
		}
		drawSquare(loan.Tensor().Data, 16*frame%(width-side), 9*frame%(height-side))
		if _, err := camera.Emit(ctx, loan, tensor.EmitOptions{FrameID: uint64(frame)}); err != nil {
			return err
		}
	}
	return camera.End()
}

func drawSquare(pixels []byte, left, top int) {
	clear(pixels)
	for y := top; y < top+side; y++ {
		for x := left; x < left+side; x++ {
			pixels[(y*width+x)*channels] = 255
		}
	}
}
