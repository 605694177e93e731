package main

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"image"
	"os"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// recorder writes every frame. If it falls behind, the camera waits.
func recorder(ctx context.Context, session *ipc.Session) (err error) {
	file, err := os.Create(*output)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, file.Close()) }()
	sub, err := tensor.DeclareSubscriber(session, key, tensor.SubscriberConfig{Queue: ipc.FIFO(8)})
	if err != nil {
		return err
	}
	checksum := crc32.NewIEEE()
	err = eachFrame(ctx, sub, func(picture *image.Gray, _ tensor.Metadata) error {
		checksum.Write(picture.Pix)
		if _, err := fmt.Fprintf(file, "P5 %d %d 255\n", picture.Rect.Dx(), picture.Rect.Dy()); err != nil {
			return err
		}
		_, err := file.Write(picture.Pix)
		return err
	})
	if err != nil {
		return err
	}
	fmt.Printf("recorder: wrote %d frames, checksum %08x\n", sub.Stats().Received, checksum.Sum32())
	return nil
}
