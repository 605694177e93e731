module github.com/samepage-ipc/samepage/tests/linearizability

go 1.26.0

require (
	github.com/anishathalye/porcupine v1.3.1
	github.com/samepage-ipc/samepage v0.0.0
)

require (
	github.com/edsrzf/mmap-go v1.0.0 // indirect
	golang.org/x/sys v0.48.0 // indirect
)

replace github.com/samepage-ipc/samepage => ../..
