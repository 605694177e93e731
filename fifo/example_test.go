package fifo_test

import (
	"context"
	"fmt"
	"log"
	"sync"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/shm"
)

func Example() {
	ctx := context.Background()
	segment, err := shm.New(shm.Format{Name: "jobs", Version: 1}, fifo.Size[int64](2), shm.ReadWrite)
	if err != nil {
		log.Fatal(err)
	}
	if err := fifo.Init[int64](segment.Bytes(), 2); err != nil {
		log.Fatal(err)
	}

	// Another process would call shm.Attach on the segment's descriptor first.
	var peer sync.WaitGroup
	peer.Go(func() {
		producer, err := fifo.NewProducer[int64](segment.Bytes())
		if err != nil {
			log.Fatal(err)
		}
		for job := range int64(4) {
			if err := producer.Push(ctx, job); err != nil { // waits while two are unread
				log.Fatal(err)
			}
		}
		producer.Close()
	})

	consumer, err := fifo.NewConsumer[int64](segment.Bytes())
	if err != nil {
		log.Fatal(err)
	}
	for {
		job, err := consumer.Pop(ctx)
		if err != nil {
			break // fifo.ErrClosed, after the last entry
		}
		fmt.Println("job", job)
	}

	peer.Wait()
	_ = segment.Close()
	// Output:
	// job 0
	// job 1
	// job 2
	// job 3
}
