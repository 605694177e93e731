package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
)

// commit is set by the Makefile.
var commit = "unknown commit"

// arguments is the command line.
type arguments struct {
	driver      bool // or else the echo
	mode        string
	bytes       int
	dir         string
	exclusive   bool
	subscribers int // in the echo
}

func parseArguments() arguments {
	if len(os.Args) != 6 {
		must(errors.New("usage: SIDE MODE BYTES DIR VARIANT"))
	}
	args := arguments{
		driver:      os.Args[1] == "driver",
		mode:        os.Args[2],
		bytes:       parseInt(os.Args[3]),
		dir:         os.Args[4],
		subscribers: 1,
	}
	switch variant := os.Args[5]; variant {
	case "default":
	case "exclusive":
		args.exclusive = true
	default:
		args.subscribers = parseInt(variant)
	}
	return args
}

// streams reports whether the mode measures throughput.
func (a arguments) streams() bool {
	return a.mode == "stream" || a.mode == "mixed" || a.mode == "keyed" || a.mode == "batch"
}

func main() {
	args := parseArguments()
	// The context is never cancelled, but is as costly to check as a user's.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	s := side{args, openEndpoint(ctx, args)}
	defer s.close()
	fmt.Println(commit + ", " + runtime.Version())

	s.connect()
	requests := bufio.NewScanner(openRawStdin())
	for requests.Scan() {
		reply(s.runSlice(parseInt(requests.Text())))
	}
	must(requests.Err())
}

func parseInt(text string) int {
	n, err := strconv.Atoi(text)
	must(err)
	return n
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
