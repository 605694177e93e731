package main

import (
	"context"
	"errors"
	"image"
	"io"

	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// eachFrame calls use until the camera ends its stream. A camera that goes in
// any other way is an error.
func eachFrame(ctx context.Context, sub *tensor.Subscriber, use func(*image.Gray, tensor.Metadata) error) error {
	for sample, err := range sub.Samples(ctx) {
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		picture, err := tensor.Gray(sample.Tensor())
		if err != nil {
			return err
		}
		if err := use(picture, sample.Metadata()); err != nil {
			return err
		}
	}
	return nil
}
