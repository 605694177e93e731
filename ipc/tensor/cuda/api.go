package cuda

import (
	"structs"
	"unsafe"

	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

// The functions, constants and structs in this file are from NVIDIA's cuda.h. The tests' driver
// is compiled against that header, and refuses a symbol, flag or field that differs from it.

// function is one of the driver's, which all return a CUresult.
type function struct {
	symbol  string
	address uintptr
}

// functions is every function that has been declared, for open to find in the library.
var functions []*function

func declare(symbol string) *function {
	functions = append(functions, &function{symbol: symbol})
	return functions[len(functions)-1]
}

var (
	cuInit               = declare("cuInit")               // flags
	cuGetErrorName       = declare("cuGetErrorName")       // result, *text
	cuGetErrorString     = declare("cuGetErrorString")     // result, *text
	cuDeviceGetCount     = declare("cuDeviceGetCount")     // *count
	cuDeviceGet          = declare("cuDeviceGet")          // *device, ordinal
	cuDeviceGetUUID      = declare("cuDeviceGetUuid_v2")   // *uuid, device
	cuDeviceGetAttribute = declare("cuDeviceGetAttribute") // *value, attribute, device

	cuDevicePrimaryCtxRetain          = declare("cuDevicePrimaryCtxRetain")          // *context, device
	cuCtxPushCurrent                  = declare("cuCtxPushCurrent_v2")               // context
	cuCtxPopCurrent                   = declare("cuCtxPopCurrent_v2")                // *context
	cuCtxGetDevice                    = declare("cuCtxGetDevice")                    // *device
	cuThreadExchangeStreamCaptureMode = declare("cuThreadExchangeStreamCaptureMode") // *mode

	cuMemGetAllocationGranularity  = declare("cuMemGetAllocationGranularity")  // *bytes, *properties, option
	cuMemCreate                    = declare("cuMemCreate")                    // *handle, size, *properties, flags
	cuMemRelease                   = declare("cuMemRelease")                   // handle
	cuMemExportToShareableHandle   = declare("cuMemExportToShareableHandle")   // *fd, handle, type, flags
	cuMemImportFromShareableHandle = declare("cuMemImportFromShareableHandle") // *handle, fd, type
	cuMemAddressReserve            = declare("cuMemAddressReserve")            // *address, size, alignment, hint, flags
	cuMemAddressFree               = declare("cuMemAddressFree")               // address, size
	cuMemMap                       = declare("cuMemMap")                       // address, size, offset, handle, flags
	cuMemUnmap                     = declare("cuMemUnmap")                     // address, size
	cuMemSetAccess                 = declare("cuMemSetAccess")                 // address, size, *access, count
	cuMemHostRegister              = declare("cuMemHostRegister_v2")           // memory, size, flags
	cuMemHostUnregister            = declare("cuMemHostUnregister")            // memory
	cuMemHostGetDevicePointer      = declare("cuMemHostGetDevicePointer_v2")   // *address, memory, flags
	cuMemAlloc                     = declare("cuMemAlloc_v2")                  // *address, size
	cuMemAllocManaged              = declare("cuMemAllocManaged")              // *address, size, flags
	cuMemFree                      = declare("cuMemFree_v2")                   // address
	cuMemGetInfo                   = declare("cuMemGetInfo_v2")                // *free, *total
	cuPointerGetAttributes         = declare("cuPointerGetAttributes")         // count, *attributes, **values, address

	cuStreamCreate       = declare("cuStreamCreate")          // *stream, flags
	cuStreamDestroy      = declare("cuStreamDestroy_v2")      // stream
	cuStreamGetCtx       = declare("cuStreamGetCtx")          // stream, *context
	cuStreamIsCapturing  = declare("cuStreamIsCapturing")     // stream, *status
	cuStreamQuery        = declare("cuStreamQuery")           // stream
	cuStreamSynchronize  = declare("cuStreamSynchronize")     // stream
	cuStreamWriteValue64 = declare("cuStreamWriteValue64_v2") // stream, address, value, flags
	cuStreamWaitValue64  = declare("cuStreamWaitValue64_v2")  // stream, address, value, flags
	cuMemcpyAsync        = declare("cuMemcpyAsync")           // to, from, size, stream
	cuMemsetD32Async     = declare("cuMemsetD32Async")        // to, value, count, stream
	cuEventCreate        = declare("cuEventCreate")           // *event, flags
	cuEventRecord        = declare("cuEventRecord")           // event, stream
	cuEventSynchronize   = declare("cuEventSynchronize")      // event
)

const (
	errorOutOfMemory     = 2
	errorNotSupported    = 801
	errorCaptureImplicit = 906

	canRegisterHostMemory = 99 // CUdevice_attribute
	canMapVirtualMemory   = 102
	canExportDescriptors  = 103
	canRegisterReadOnly   = 113
	canUse64BitFences     = 122

	allocationPinned   = 1 // CUmemAllocationType
	handleDescriptor   = 1 // CUmemAllocationHandleType
	locationDevice     = 1 // CUmemLocationType
	granularityMinimum = 0 // CUmemAllocationGranularity_flags
	accessRead         = 1 // CUmemAccess_flags
	accessReadWrite    = 3
	attachGlobal       = 1 // CUmemAttach_flags

	registerPortable  = 1 // CU_MEMHOSTREGISTER
	registerDeviceMap = 2
	registerReadOnly  = 8

	pointerMemoryType = 2 // CUpointer_attribute
	pointerIsManaged  = 8
	pointerOrdinal    = 9
	pointerRangeStart = 11
	pointerRangeSize  = 12
	memoryTypeDevice  = 2 // CUmemorytype

	streamLegacy      = gpu.LegacyStream // CUstream
	streamNonBlocking = 1                // CUstream_flags
	captureRelaxed    = 2                // CUstreamCaptureMode
	waitAtLeast       = 0                // CUstreamWaitValue_flags
	writeAfterBarrier = 0                // CUstreamWriteValue_flags
	eventBlocking     = 1                // CUevent_flags
	eventUntimed      = 2
)

// location is CUmemLocation.
type location struct {
	_        structs.HostLayout
	kind, id int32
}

// allocationProperties is CUmemAllocationProp.
type allocationProperties struct {
	_                 structs.HostLayout
	kind, handleTypes int32
	location          location
	_                 uintptr // for Windows
	_                 [8]byte // hints
}

// accessDescription is CUmemAccessDesc.
type accessDescription struct {
	_        structs.HostLayout
	location location
	flags    int32
}

var (
	_ [32]byte = [unsafe.Sizeof(allocationProperties{})]byte{}
	_ [12]byte = [unsafe.Sizeof(accessDescription{})]byte{}
)
