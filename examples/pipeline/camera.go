package main

import (
	"context"
	"fmt"
	"hash/crc32"
	"image"
	"time"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// The sizes of a frame and of the ball in it, in pixels.
const (
	width  = 640
	height = 480
	radius = 20
)

// camera draws each frame straight into shared memory.
func camera(ctx context.Context, session *ipc.Session) error {
	layout := tensor.Layout{DType: tensor.Uint8, Shape: []int64{height, width}}
	pub, err := tensor.DeclarePublisher(session, key, tensor.PublisherConfig{
		SlotBytes:   width * height,
		DType:       layout.DType,
		MaxShape:    layout.Shape,
		Clock:       "realtime",
		ClockHealth: true,
	})
	if err != nil {
		return err
	}
	if err := pub.WaitSubscribers(ctx, 2); err != nil { // the detector and the recorder
		return err
	}
	shutter := time.Tick(*interval)
	checksum := crc32.NewIEEE()
	for frame := 1; frame <= *frames; frame++ {
		var captured time.Time
		select {
		case captured = <-shutter:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := pub.ReportClockHealth(tensor.HealthReport{Health: tensor.Healthy}); err != nil {
			return err
		}
		loan, err := pub.Loan(layout)
		if err != nil {
			return err
		}
		picture, err := tensor.Gray(loan.Tensor())
		if err != nil {
			loan.Discard()
			return err
		}
		draw(picture, ballAt(frame))
		checksum.Write(picture.Pix)
		if _, err := pub.EmitCaptured(ctx, loan, captured.UnixNano(), tensor.EmitOptions{FrameID: uint64(frame)}); err != nil {
			return err
		}
	}
	fmt.Printf("camera: took %d frames, checksum %08x\n", *frames, checksum.Sum32())
	return pub.End()
}

// ballAt returns where the centre of the ball is in a frame.
func ballAt(frame int) image.Point {
	return image.Pt(radius+frame*7%(width-2*radius), radius+frame*5%(height-2*radius))
}

// draw paints a bright ball on a dim texture.
func draw(picture *image.Gray, ball image.Point) {
	for y := range height {
		row := picture.Pix[y*picture.Stride:][:width]
		for x := range row {
			row[x] = byte(x^y) / 2
			dx, dy := x-ball.X, y-ball.Y
			if dx*dx+dy*dy < radius*radius {
				row[x] = 255
			}
		}
	}
}
