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
	if err := eachFrame(ctx, sub, func(picture *image.Gray, md tensor.Metadata) error {
		if r, age, ok := sub.ClockHealth(key); !ok || r.Health == tensor.Unhealthy || age > time.Minute {
			fmt.Printf("detector: frame %d has a capture time that cannot be trusted\n", md.FrameID)
		} else if ball, ok := findBall(picture); ok {
			waited := time.Since(time.Unix(0, md.Capture.Nanos)).Round(100 * time.Microsecond)
			fmt.Printf("detector: frame %d has the ball at %v, %v after capture\n", md.FrameID, ball, waited)
		}
		time.Sleep(*inference) // as a real model would take
		return nil
	}); err != nil {
		return err
	}
	stats := sub.Stats()
	fmt.Printf("detector: saw %d frames and skipped %d\n", stats.Received, stats.Missed)
	return nil
}

// findBall returns the centre of the bright pixels.
func findBall(picture *image.Gray) (centre image.Point, ok bool) {
	bright := 0
	for y := range picture.Rect.Dy() {
		for x, value := range picture.Pix[y*picture.Stride:][:picture.Rect.Dx()] {
			if value > 200 {
				centre, bright = centre.Add(image.Pt(x, y)), bright+1
			}
		}
	}
	return centre.Div(max(bright, 1)), bright > 0
}
