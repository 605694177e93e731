package inspect_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/samepage-ipc/samepage/ipc"
)

// A supervisor finds the subscriber that does not keep up.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "domain")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // temporary
	session, err := ipc.Open(ipc.Config{Dir: dir, Name: "viewer"})
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close() //nolint:errcheck // an example
	if _, err := session.DeclareSubscriber("camera/*", ipc.SubscriberConfig{Queue: ipc.Ring(4)}); err != nil {
		log.Fatal(err)
	}
	for range 10 {
		if _, err := session.Put(ctx, "camera/left", []byte("frame")); err != nil {
			log.Fatal(err)
		}
	}

	snapshot, err := ipc.Inspect(ctx, ipc.InspectConfig{Dir: dir, Timeout: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	for _, sub := range snapshot.Subscribers {
		if sub.Slow || sub.Hoarding {
			fmt.Printf("%s on %v: %d waiting, %d missed\n", sub.Name, sub.Keys, sub.Waiting, sub.Missed)
		}
	}
	// Output: viewer on [camera/*]: 4 waiting, 6 missed
}
