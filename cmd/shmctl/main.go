// Command shmctl publishes, subscribes, inspects and measures from a shell. See
// docs/shmctl.md, or run "shmctl help".
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	// The first signal asks the command to finish, and a second kills it.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, newRootCommand()))
}
