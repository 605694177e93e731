// Subscriber prints what is published under demo/, until the stream ends.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/samepage-ipc/samepage/ipc"
)

func main() {
	session, err := ipc.Open(ipc.Config{})
	check(err)
	sub, err := session.DeclareSubscriber("demo/**", ipc.SubscriberConfig{Queue: ipc.FIFO(16), ReportEnds: true})
	check(err)

	for sample, err := range sub.Samples(context.Background()) {
		if errors.Is(err, io.EOF) {
			break
		}
		check(err)
		fmt.Printf("%s: %q\n", sample.Key(), sample.Payload()) // the publisher's own bytes
	}
	check(session.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
