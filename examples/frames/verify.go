package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/ipc"
)

// verify checks that every frame arrives, in order and intact, and prints the figures.
func verify(session *ipc.Session) error {
	sub, err := session.DeclareSubscriber(key, ipc.SubscriberConfig{
		Queue:      ipc.FIFO(2),
		ReportEnds: true,
		Timestamps: true,
	})
	if err != nil {
		return err
	}
	var (
		start     time.Time
		latencies []time.Duration
	)
	for frame, err := range sub.Samples(context.Background()) {
		if errors.Is(err, io.EOF) && len(latencies) > 0 {
			break
		}
		if err != nil {
			return err
		}
		latencies = append(latencies, time.Since(frame.Time()))
		if start.IsZero() {
			start = frame.Time()
		}
		if err := checkPixels(frame.Payload(), uint64(len(latencies))); err != nil {
			return err
		}
	}
	printFigures(latencies, time.Since(start))
	return nil
}

// printFigures prints the rate and the latency of a stream, given the latency of each frame.
func printFigures(latencies []time.Duration, elapsed time.Duration) {
	frames := len(latencies)
	rate := float64(frames) / elapsed.Seconds()
	slices.Sort(latencies)
	micros := func(percentile int) float64 { return latencies[frames*percentile/100].Seconds() * 1e6 }
	fmt.Printf("verified  %d frames, every pixel\n", frames)
	fmt.Printf("rate      %.0f frames/s, %.1f GB/s, drawing and checking included\n", rate, rate*frameBytes/1e9)
	fmt.Printf("latency   p50 %.1f µs, p99 %.1f µs, from publish to receive\n", micros(50), micros(99))
}
