package mq_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/mq"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	dir := must(os.MkdirTemp("", "example")) // programs leave Dir empty
	session := must(ipc.Open(ipc.Config{Dir: dir}))
	client := must(mq.Open(session, mq.Config{}))
	if err := client.Subscribe("/can/+/rpm"); err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	must(client.Publish(ctx, "/can/fan/rpm", []byte("1200"), 0))
	must(client.Publish(ctx, "/can/engine/rpm", []byte("7900"), 9))
	for range 2 {
		m := must(client.Receive(ctx))
		fmt.Printf("%s: %s\n", m.Topic, m.Payload)
	}

	if err := errors.Join(client.Close(), session.Close(), os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
	// Output:
	// /can/engine/rpm: 7900
	// /can/fan/rpm: 1200
}

func ExampleKey() {
	fmt.Println(must(mq.Key("/can/+/*")))
	fmt.Println(must(mq.Key("/price/$5")), mq.Topic("price/~245"))
	// Output:
	// can/*/*/**
	// price/~245 /price/$5
}
