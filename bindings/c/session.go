package main

// #include "private.h"
import "C"

import (
	"context"
	"unsafe"

	"github.com/samepage-ipc/samepage/ipc"
)

//export goFormatVersion
func goFormatVersion() C.int { return ipc.FormatVersion }

//export goSessionOpen
func goSessionOpen(config *C.sp_session_config, out *C.sp_session) C.int {
	out.id = 0
	s, err := ipc.Open(ipc.Config{Dir: C.GoString(config.dir), Name: C.GoString(config.name), PoolBytes: int(config.pool_bytes)})
	if err == nil {
		out.id = sessions.open(s)
	}
	return status(err)
}

//export goSessionPut
func goSessionPut(id handle, key *C.char, data unsafe.Pointer, size C.size_t, options *C.sp_options, timeout C.int64_t, reached *C.int) C.int {
	return withPublishContext(options, timeout, reached, func(ctx context.Context) (int, error) {
		s, err := sessions.get(id)
		if err != nil {
			return 0, err
		}
		payload, err := bytesAt(data, size)
		if err != nil {
			return 0, err
		}
		return s.Put(ctx, C.GoString(key), payload, new(optionBuffer).fill(options)...)
	})
}

//export goSessionDelete
func goSessionDelete(id handle, key *C.char, options *C.sp_options, timeout C.int64_t, reached *C.int) C.int {
	return withPublishContext(options, timeout, reached, func(ctx context.Context) (int, error) {
		s, err := sessions.get(id)
		if err != nil {
			return 0, err
		}
		return s.Delete(ctx, C.GoString(key), new(optionBuffer).fill(options)...)
	})
}

//export goSessionClose
func goSessionClose(id handle) C.int { return sessions.closeWith(id, (*ipc.Session).Close) }
