package main

import (
	"context"
	"fmt"
	"image"
	"time"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// detector finds the ball in the newest frame. However slow, it never holds up the camera.
func detector(ctx context.Context, session *ipc.Session) error {
	sub, err := tensor.DeclareSubscriber(session, key, tensor.SubscriberConfig{Queue: ipc.Ring(1)})
	if err != nil {
		return err
	}
	err = eachFrame(ctx, sub, func(picture *image.Gray, metadata tensor.Metadata) error {
		if !clockIsTrusted(sub) {
			fmt.Printf("detector: frame %d has a capture time that cannot be trusted\n", metadata.FrameID)
		} else if ball, ok := findBall(picture); ok {
			delay := time.Since(time.Unix(0, metadata.Capture.Nanos)).Round(100 * time.Microsecond)
			fmt.Printf("detector: frame %d has the ball at %v, %v after capture\n", metadata.FrameID, ball, delay)
		}
		time.Sleep(*inference) // as a real model would take
		return nil
	})
	if err != nil {
		return err
	}
	stats := sub.Stats()
	fmt.Printf("detector: saw %d frames and skipped %d\n", stats.Received, stats.Missed)
	return nil
}

// clockIsTrusted reports whether the camera has recently said that its clock is usable.
func clockIsTrusted(sub *tensor.Subscriber) bool {
	report, age, ok := sub.ClockHealth(key)
	return ok && report.Health != tensor.Unhealthy && age <= time.Minute
}

// findBall returns the centre of the bright pixels.
func findBall(picture *image.Gray) (centre image.Point, ok bool) {
	var sum image.Point
	bright := 0
	for y := range picture.Rect.Dy() {
		for x, value := range picture.Pix[y*picture.Stride:][:picture.Rect.Dx()] {
			if value > 200 {
				sum = sum.Add(image.Pt(x, y))
				bright++
			}
		}
	}
	return sum.Div(max(bright, 1)), bright > 0
}
