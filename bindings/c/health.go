package main

// #include "private.h"
import "C"

import (
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

//export goTensorReportHealth
func goTensorReportHealth(id handle, health, reason C.int) C.int {
	return publishers.with(id, func(p *publisher) error {
		if p.tensors == nil {
			return errPlainPublisher
		}
		return p.tensors.ReportClockHealth(tensor.HealthReport{Health: saturate[tensor.Health](health), Reason: saturate[tensor.Reason](reason)})
	})
}

//export goTensorGetHealth
func goTensorGetHealth(id handle, key *C.char, out *C.sp_clock_health) C.int {
	return subscribers.with(id, func(s *subscriber) error {
		if s.tensors == nil {
			return errPlainSubscriber
		}
		goKey := C.GoString(key)
		if err := keyexpr.ValidateKey(goKey); err != nil {
			return err
		}
		r, age, ok := s.tensors.ClockHealth(goKey)
		*out = C.sp_clock_health{reported: C.bool(ok), health: C.int(r.Health), reason: C.int(r.Reason), age: C.int64_t(age)}
		return nil
	})
}
