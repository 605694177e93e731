module github.com/samepage-ipc/samepage/tests/scripts

go 1.26.0

require (
	github.com/rogpeppe/go-internal v1.16.0
	github.com/samepage-ipc/samepage v0.0.0
	golang.org/x/sys v0.48.0
)

require (
	github.com/cespare/xxhash/v2 v2.1.1 // indirect
	github.com/edsrzf/mmap-go v1.0.0 // indirect
	golang.org/x/tools v0.26.0 // indirect
)

replace github.com/samepage-ipc/samepage => ../..
