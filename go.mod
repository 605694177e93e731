module github.com/samepage-ipc/samepage

go 1.26.0

// Go raises a user's modules to the versions here, so each is the oldest release that
// works and has no known advisory. What only tests need goes in a nested module.
require (
	// Earlier releases close the terminal while they still read from it.
	charm.land/bubbletea/v2 v2.0.6
	github.com/HdrHistogram/hdrhistogram-go v1.1.0
	github.com/cespare/xxhash/v2 v2.1.1
	github.com/charmbracelet/x/ansi v0.11.7
	github.com/creack/pty v1.1.10
	// Earlier releases can overwrite the stack on arm64 without cgo.
	github.com/ebitengine/purego v0.10.0
	github.com/edsrzf/mmap-go v1.0.0
	// Earlier releases reconnect to servers that were named before TLS began. Before
	// 1.55 a write that times out corrupts the stream, and before 1.54 a bad header panics.
	github.com/nats-io/nats.go v1.56.0
	github.com/prometheus/client_golang v1.11.1
	github.com/prometheus/common v0.26.0
	github.com/schollz/progressbar/v3 v3.8.3
	github.com/spf13/cobra v1.9.1
	golang.org/x/sync v0.23.0
	golang.org/x/sys v0.48.0
	golang.org/x/term v0.46.0
	golang.org/x/text v0.42.0
)

require (
	github.com/beorn7/perks v1.0.1 // indirect
	github.com/charmbracelet/colorprofile v0.4.3 // indirect
	github.com/charmbracelet/ultraviolet v0.0.0-20260416155717-489999b90468 // indirect
	github.com/charmbracelet/x/term v0.2.2 // indirect
	github.com/charmbracelet/x/termios v0.1.1 // indirect
	github.com/charmbracelet/x/windows v0.2.2 // indirect
	github.com/clipperhouse/displaywidth v0.11.0 // indirect
	github.com/clipperhouse/uax29/v2 v2.7.0 // indirect
	github.com/golang/protobuf v1.5.0 // indirect
	github.com/inconshreveable/mousetrap v1.1.0 // indirect
	github.com/klauspost/compress v1.20.0 // indirect
	github.com/lucasb-eyer/go-colorful v1.4.0 // indirect
	github.com/mattn/go-runewidth v0.0.23 // indirect
	github.com/matttproud/golang_protobuf_extensions v1.0.1 // indirect
	github.com/mitchellh/colorstring v0.0.0-20190213212951-d06e56a500db // indirect
	github.com/muesli/cancelreader v0.2.2 // indirect
	github.com/nats-io/nkeys v0.4.16 // indirect
	github.com/nats-io/nuid v1.0.1 // indirect
	github.com/prometheus/client_model v0.2.0 // indirect
	github.com/prometheus/procfs v0.6.0 // indirect
	github.com/rivo/uniseg v0.4.7 // indirect
	github.com/spf13/pflag v1.0.6 // indirect
	github.com/xo/terminfo v0.0.0-20220910002029-abceb7e1c41e // indirect
	golang.org/x/crypto v0.57.0 // indirect
	google.golang.org/protobuf v1.33.0 // indirect
)
