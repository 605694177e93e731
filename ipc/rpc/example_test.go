package rpc_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

func Example() {
	dir, err := os.MkdirTemp("", "domain")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // an example
	session, err := ipc.Open(ipc.Config{Dir: dir})
	if err != nil {
		log.Panic(err)
	}
	defer session.Close() //nolint:errcheck // an example

	_, err = rpc.Serve(session, "text/upper", func(_ context.Context, r *rpc.Request) (ipc.Loan, error) {
		return r.Copy(bytes.ToUpper(r.Payload()))
	}, rpc.ServerConfig{})
	if err != nil {
		log.Panic(err)
	}

	client, err := rpc.NewClient(session, "text/upper", rpc.ClientConfig{})
	if err != nil {
		log.Panic(err)
	}
	reply, err := client.CallBytes(context.Background(), []byte("hello"))
	fmt.Println(string(reply), err)
	// Output: HELLO <nil>
}
