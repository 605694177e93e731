package ring_test

import (
	"context"
	"fmt"
	"log"

	"github.com/samepage-ipc/samepage/ring"
	"github.com/samepage-ipc/samepage/shm"
)

func Example() {
	type reading struct{ Celsius float64 }
	segment, err := shm.New(shm.Format{Name: "readings", Version: 1}, ring.Size[reading](2), shm.ReadWrite)
	if err != nil {
		log.Fatal(err)
	}
	if err := ring.Init[reading](segment.Bytes(), 2); err != nil {
		log.Fatal(err)
	}

	producer, err := ring.NewProducer(segment.Bytes(), func(r *reading) { fmt.Println("evicted", r.Celsius) })
	if err != nil {
		log.Fatal(err)
	}
	for _, celsius := range []float64{20.5, 21, 21.5} {
		if err := producer.Push(reading{celsius}); err != nil {
			log.Fatal(err)
		}
	}
	producer.Close()

	// Another process would call shm.Attach on the segment's descriptor first.
	consumer, err := ring.NewConsumer[reading](segment.Bytes())
	if err != nil {
		log.Fatal(err)
	}
	for {
		r, err := consumer.Pop(context.Background())
		if err != nil {
			break // ring.ErrClosed, after the last entry
		}
		fmt.Println("read", r.Celsius)
	}
	fmt.Println("missed", consumer.Missed())

	_ = segment.Close()
	// Output:
	// evicted 20.5
	// read 21
	// read 21.5
	// missed 1
}
