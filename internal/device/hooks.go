package device

import "os"

// MaxFiles is the most descriptors that a publisher can send beside its pool.
const MaxFiles = 4

// Options is what a device layer adds to a publisher's configuration.
type Options struct {
	// Untouched leaves a fixed pool to be allocated as it is written. It is for
	// slots that only stand for memory elsewhere.
	Untouched bool
	// Files go to each subscriber with the pool, where [Mapping.Files] returns them.
	// They must stay open until the publisher has closed.
	Files []*os.File
}

// Hooks is the operations of package ipc that are not in its public API. The type
// parameters stand for ipc's types of those names, which this package cannot import.
type Hooks[Session, PublisherConfig, Publisher, Loan, Sample any] struct {
	// DeclarePublisher is Session.DeclarePublisher with options. It also returns the publisher's own mapping.
	DeclarePublisher func(s Session, key string, cfg PublisherConfig, options Options) (Publisher, *Mapping, error)
	// MappingOf returns the mapping that a sample lies in. It panics if the sample is stale.
	MappingOf func(Sample) *Mapping
	// Offset returns where a loan starts in [Mapping.Pool]. It panics if the loan is stale.
	Offset func(Loan) int
	// Reserve keeps a loan's memory from being lent again, evicted or unmapped until Unreserve,
	// whether the loan is published or discarded meanwhile. On a stale loan it does nothing.
	Reserve func(Loan)
	// Unreserve ends a loan's reservation, if it has one. The loan may be stale.
	Unreserve func(Loan)
}

// IPC holds the [Hooks] for ipc's types. Package ipc sets it as it is initialised.
var IPC any
