// The calls behind samepage/_tensor.py, _tensor_publisher.py and _tensor_subscriber.py.
#pragma once

#include <nanobind/ndarray.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "memory.h"

using DType = std::tuple<uint8_t, uint8_t, uint16_t>;
using Axes = std::vector<int64_t>;

inline sp_dtype c_dtype(DType d) { return {std::get<0>(d), std::get<1>(d), std::get<2>(d)}; }

// Returns a layout as (dtype, shape, strides).
inline nb::tuple layout_tuple(const sp_layout &l) {
    return nb::make_tuple(DType{l.dtype.code, l.dtype.bits, l.dtype.lanes}, nb::tuple(nb::cast(Axes(l.shape, l.shape + l.rank))),
                          nb::tuple(nb::cast(Axes(l.strides, l.strides + l.rank))));
}

// Returns an object with __dlpack__, which keeps the holder's memory alive.
template <class... Access>
nb::object dlpack_exporter(const Holder &holder, void *data, DType dtype, const std::vector<size_t> &shape, const Axes &steps, int device) {
    const sp_dtype d = c_dtype(dtype);
    return nb::ndarray<nb::array_api, Access...>(data, shape.size(), shape.data(), holder.memory, steps.data(),
                                                 {d.code, d.bits, d.lanes},
                                                 device < 0 ? nb::device::cpu::value : nb::device::cuda::value, std::max(device, 0))
        .cast();
}

inline void bind_tensors(nb::module_ &m) {
    using namespace nb::literals;

    m.def("tensor_publisher_open", [](uint64_t session, nb::str key, size_t slot_bytes, size_t slots, DType dtype,
                                      std::optional<Axes> max_shape, nb::str clock, bool clock_health, int memory, int device) {
        sp_tensor_publisher_config config{slot_bytes, slots, c_dtype(dtype), nullptr, 0, c_text(clock), clock_health, memory, device};
        if (max_shape) {
            config.rank = static_cast<int>(max_shape->size());
            max_shape->push_back(0); // so that rank 0 has an address too
            config.max_shape = max_shape->data();
        }
        const char *key_text = c_key(key);
        sp_publisher publisher;
        check(without_gil([&] { return sp.tensor_publisher_open({session}, key_text, &config, &publisher); }));
        return publisher.id;
    }, "session"_a, "key"_a, "slot_bytes"_a, "slots"_a, "dtype"_a, "max_shape"_a.none(), "clock"_a, "clock_health"_a, "memory"_a, "device"_a);

    m.def("tensor_borrow", [](uint64_t publisher, DType dtype, Axes shape, Axes strides, int memory, Seconds timeout) {
        if (!strides.empty() && strides.size() != shape.size()) throw nb::value_error("shape and strides differ in length");
        sp_layout layout{c_dtype(dtype), static_cast<int>(shape.size()), {}, {}};
        std::copy_n(shape.begin(), std::min<size_t>(shape.size(), SP_MAX_RANK), layout.shape);
        std::copy_n(strides.begin(), std::min<size_t>(strides.size(), SP_MAX_RANK), layout.strides);
        Loan loan = make_loan([&](sp_loan *into) {
            check(run_borrow(timeout, false, [&](int64_t wait) { return sp.tensor_borrow({publisher}, &layout, wait, into); }));
        });
        loan.get().kind = memory;
        return nb::make_tuple(std::move(loan), layout_tuple(layout));
    }, "publisher"_a, "dtype"_a, "shape"_a, "strides"_a, "memory"_a, "timeout"_a.none());

    m.def("tensor_emit", [](Loan &self, nb::str clock, int64_t capture_time, uint64_t frame_id, nb::bytes trace_id,
                            uint32_t flags, Seconds timeout) {
        sp_tensor_metadata metadata{c_text(clock), capture_time, frame_id, {}, flags};
        if (trace_id.size() != sizeof metadata.trace_id) throw nb::value_error("a trace_id has 16 bytes");
        memcpy(metadata.trace_id, trace_id.data(), trace_id.size());
        const Deadline deadline(timeout);
        if (Memory &memory = self.sole_memory(); memory.stream) {
            check(sp.tensor_commit(&memory.loan, memory.stream));
            memory.stream = 0;
        }
        sp_loan loan = self.detach();
        return run_publish({}, deadline, false, [&](auto... rest) { return sp.tensor_emit(&loan, &metadata, rest...); });
    }, "loan"_a, "clock"_a, "capture_time"_a, "frame_id"_a, "trace_id"_a, "flags"_a, "timeout"_a.none());

    m.def("tensor_recv", [](uint64_t subscriber, Seconds timeout) -> nb::object {
        sp_sample got;
        sp_tensor t;
        const sp_status status = wait_in_slices(timeout, SP_EMPTY, [&](int64_t wait) { return sp.tensor_recv({subscriber}, wait, &got, &t); });
        if (status == SP_EMPTY) return nb::none();
        check(status);
        const sp_tensor_metadata &md = t.metadata;
        const nb::object sample = Sample::wrap(got);
        nb::inst_ptr<Sample>(sample)->get().kind = t.memory;
        return nb::make_tuple(sample, layout_tuple(t.layout), md.clock ? py_text(md.clock) : nb::none(), md.capture_time,
                              md.frame_id, nb::bytes(md.trace_id, sizeof md.trace_id), md.flags, t.memory, t.device);
    }, "subscriber"_a, "timeout"_a.none());

    m.def("tensor_report_health", [](uint64_t publisher, int health, int reason) {
        check(sp.tensor_report_health({publisher}, health, reason));
    });
    m.def("tensor_get_health", [](uint64_t subscriber, nb::str key) -> nb::object {
        sp_clock_health h;
        check(sp.tensor_get_health({subscriber}, c_key(key), &h));
        return h.reported ? nb::object(nb::make_tuple(h.health, h.reason, h.age)) : nb::none();
    });

    // Steps are strides in elements. A negative device is the host.
    m.def("exporter", [](const Sample &s, DType dtype, std::vector<size_t> shape, Axes steps, int device) {
        return dlpack_exporter<nb::ro>(s, const_cast<void *>(s.get().sample.data), dtype, shape, steps, device);
    });
    m.def("exporter", [](const Loan &l, DType dtype, std::vector<size_t> shape, Axes steps, int device) {
        return dlpack_exporter<>(l, l.get().loan.data, dtype, shape, steps, device);
    });
}
