package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/samepage-ipc/samepage/ipc"
)

const roundTripTimeout = 10 * time.Second

func (d *Diagnosis) checkRoundTrip(ctx context.Context, parentDir string) {
	if err := roundTrip(ctx, parentDir); err != nil {
		d.add(Finding{
			Level:   Problem,
			Check:   "round trip",
			Message: err.Error(),
			Remedy:  "mend any problem above; in a sandbox, mount /proc and allow memfd_create and Unix sockets",
		})
		return
	}
	d.addOK("round trip", "a message went from one session to another and back")
}

// roundTrip sends a message from one session to another, and one back. They have a
// temporary domain under parentDir, where no user's subscriber receives the messages.
func roundTrip(ctx context.Context, parentDir string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, roundTripTimeout)
	defer cancel()
	dir, err := os.MkdirTemp(parentDir, "samepage-doctor-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	first, err := ipc.Open(ipc.Config{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, first.Close()) }()
	second, err := ipc.Open(ipc.Config{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, second.Close()) }()

	if err := sendProbe(ctx, first, second, "there"); err != nil {
		return err
	}
	return sendProbe(ctx, second, first, "back")
}

// sendProbe sends a message between two sessions, and checks that it arrives unchanged.
func sendProbe(ctx context.Context, from, to *ipc.Session, key string) error {
	const probe = "samepage"
	subscriber, err := to.DeclareSubscriber(key, ipc.SubscriberConfig{})
	if err != nil {
		return err
	}
	if _, err := from.Put(ctx, key, []byte(probe)); err != nil {
		return err
	}
	sample, err := subscriber.Recv(ctx)
	if err != nil {
		return err
	}
	defer sample.Release()
	if received := string(sample.Payload()); received != probe {
		return fmt.Errorf("sent %q and received %q", probe, received)
	}
	return nil
}
