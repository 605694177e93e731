// The calls behind samepage/_tensor.py.
#pragma once

#include <nanobind/ndarray.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "memory.h"

using DType = std::tuple<uint8_t, uint8_t, uint16_t>;
using Axes = std::vector<int64_t>;

inline sp_dtype c_dtype(DType d) { return {std::get<0>(d), std::get<1>(d), std::get<2>(d)}; }

inline nb::tuple layout_tuple(const sp_layout &l) {
    return nb::make_tuple(DType{l.dtype.code, l.dtype.bits, l.dtype.lanes}, nb::tuple(nb::cast(Axes(l.shape, l.shape + l.rank))),
                          nb::tuple(nb::cast(Axes(l.strides, l.strides + l.rank))));
}

template <class... Access>
nb::object exporter(const Holder &holder, void *data, DType dtype, const std::vector<size_t> &shape, const Axes &steps) {
    const sp_dtype d = c_dtype(dtype);
    return nb::ndarray<nb::array_api, Access...>(data, shape.size(), shape.data(), holder.memory, steps.data(),
                                                 {d.code, d.bits, d.lanes}, nb::device::cpu::value)
        .cast();
}

inline void bind_tensors(nb::module_ &m) {
    using namespace nb::literals;

    m.def("tensor_publisher_open", [](uint64_t session, nb::str key, size_t slot_bytes, size_t slots, DType dtype,
                                      std::optional<Axes> max_shape, nb::str clock) {
        sp_tensor_publisher_config config{slot_bytes, slots, c_dtype(dtype), nullptr, 0, c_text(clock)};
        if (max_shape) {
            config.rank = static_cast<int>(max_shape->size());
            max_shape->push_back(0); // so that rank 0 has an address too
            config.max_shape = max_shape->data();
        }
        const char *c_key = c_text(key);
        sp_publisher publisher;
        check(without_gil([&] { return sp.tensor_publisher_open({session}, c_key, &config, &publisher); }));
        return publisher.id;
    }, "session"_a, "key"_a, "slot_bytes"_a, "slots"_a, "dtype"_a, "max_shape"_a.none(), "clock"_a);

    m.def("tensor_borrow", [](uint64_t publisher, DType dtype, Axes shape, Axes strides, Seconds timeout) {
        if (!strides.empty() && strides.size() != shape.size()) throw nb::value_error("shape and strides differ in length");
        sp_layout layout{c_dtype(dtype), static_cast<int>(shape.size()), {}, {}};
        std::copy_n(shape.begin(), std::min<size_t>(shape.size(), SP_MAX_RANK), layout.shape);
        std::copy_n(strides.begin(), std::min<size_t>(strides.size(), SP_MAX_RANK), layout.strides);
        Loan loan;
        sp_loan *into = &loan.get().loan;
        check(patiently(timeout, SP_EXHAUSTED, [&](int64_t wait) { return sp.tensor_borrow({publisher}, &layout, wait, into); }));
        return nb::make_tuple(std::move(loan), layout_tuple(layout));
    }, "publisher"_a, "dtype"_a, "shape"_a, "strides"_a, "timeout"_a.none());

    m.def("tensor_emit", [](Loan &self, nb::str clock, int64_t capture_time, uint64_t frame_id, nb::bytes trace_id,
                            uint32_t flags, Seconds timeout) {
        sp_tensor_metadata metadata{c_text(clock), capture_time, frame_id, {}, flags};
        if (trace_id.size() != sizeof metadata.trace_id) throw nb::value_error("a trace_id has 16 bytes");
        memcpy(metadata.trace_id, trace_id.data(), trace_id.size());
        const Deadline deadline(timeout);
        sp_loan loan = self.surrender();
        return publishing({}, deadline, false, [&](auto... rest) { return sp.tensor_emit(&loan, &metadata, rest...); });
    }, "loan"_a, "clock"_a, "capture_time"_a, "frame_id"_a, "trace_id"_a, "flags"_a, "timeout"_a.none());

    m.def("tensor_recv", [](uint64_t subscriber, Seconds timeout) -> nb::object {
        sp_sample got;
        sp_tensor t;
        const sp_status status = patiently(timeout, SP_EMPTY, [&](int64_t wait) { return sp.tensor_recv({subscriber}, wait, &got, &t); });
        if (status == SP_EMPTY) return nb::none();
        check(status);
        const sp_tensor_metadata &md = t.metadata;
        return nb::make_tuple(Sample::own(got), layout_tuple(t.layout), md.clock ? text(md.clock) : nb::none(), md.capture_time,
                              md.frame_id, nb::bytes(md.trace_id, sizeof md.trace_id), md.flags);
    }, "subscriber"_a, "timeout"_a.none());

    // Steps are strides in elements.
    m.def("exporter", [](const Sample &s, DType dtype, std::vector<size_t> shape, Axes steps) {
        return exporter<nb::ro>(s, const_cast<void *>(s.get().sample.data), dtype, shape, steps);
    });
    m.def("exporter", [](const Loan &l, DType dtype, std::vector<size_t> shape, Axes steps) {
        return exporter<>(l, l.get().loan.data, dtype, shape, steps);
    });
}
