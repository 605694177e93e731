// Package tensor carries typed, shaped arrays between processes with no copy.
//
// A [Publisher] owns a fixed pool of slots. It lends one for a [Layout], and the
// caller fills the [Loan] and emits it. A [Subscriber] receives a [Sample] whose
// [Tensor] points at those very bytes, with its [Metadata]. [Elements], [Gray]
// and [RGBA] view a tensor as Go values.
//
// A tensor is an ordinary [ipc.Sample] with the [Encoding] of this package, so
// ipc's rules on delivery and crashes hold, and the errors are ipc's.
//
// # Lifetimes
//
// A loan's Tensor is valid until the loan is emitted or discarded, and a sample's
// until Release, whoever closes or crashes meanwhile. That goes for its Shape and
// Strides as well as its Data. Metadata can be kept.
//
// # GPUs
//
// A pool can lie in [Pinned] or [Device] memory, if the program imports package
// ipc/tensor/cuda. [Loan.Commit], [Sample.Wait] and [Sample.ReleaseAfter] then order
// the producer's and the consumers' CUDA streams, and the host waits for neither.
//
// # Clocks
//
// A publisher may have a capture clock, and then every tensor carries a time in
// it. Reports on that clock's health travel apart from the tensors: they take no
// slot and wait behind no queue.
//
// # Concurrency
//
// Every handle is safe for concurrent use, and several loans can be filled at
// once. While tensors flow, nothing allocates.
//
// # How it works
//
// A sample's payload is the elements, and its attachment is a header with the layout and
// metadata. Health reports are samples on a second key, which no wildcard matches.
//
// A pinned or device pool also has a table of fences, which say whether a stream has
// finished each slot. The publisher's side of such a pool is a gpuPool, and each
// subscriber's a gpuView. Both reach the driver through package gpu, which cuda implements.
package tensor
