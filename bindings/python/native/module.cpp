// samepage._native: the C API as Python functions. _native.pyi documents it.
//
// It is one translation unit. library.h loads libsamepage, waiting.h decides when a call gives up
// the GIL, and memory.h keeps loans and samples alive for as long as Python can reach their bytes.
#include "calls.h"
#include "fork.h"
#include "gpu.h"
#include "memory.h"
#include "tensors.h"

using namespace nb::literals;

#define OPTION_ARGS "encoding"_a = nb::none(), "attachment"_a = nb::none(), "priority"_a = 0, "timeout"_a = nb::none()

static int publish(Loan &self, std::optional<size_t> size, const sp_options &options, Seconds timeout) {
    const Deadline deadline(timeout);
    nb::object spent; // freed after the publish, so that subscribers do not wait for that
    sp_loan loan = self.detach(size, &spent);
    return run_publish(options, deadline, false, [&](auto... rest) { return sp.publish(&loan, rest...); });
}

// Implements Loan.publish. With no arguments it spares nanobind's dispatch, and otherwise it calls _publish.
static PyObject *publish_method(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    return call_from_slot<Loan>(self, [&](Loan &loan) -> nb::object {
        if (count == 0 && !names) return nb::int_(publish(loan, {}, {}, {}));
        return nb::steal(PyObject_Vectorcall(nb::getattr(self, "_publish").ptr(), args, static_cast<size_t>(count), names));
    });
}

static void bind_memory(nb::module_ &m) {
    static PyMethodDef loan_methods[] = {
        {"publish", (PyCFunction)(void *)publish_method, METH_FASTCALL | METH_KEYWORDS,
         "publish($self, size=None, *, key=None, encoding=None, attachment=None, priority=0, timeout=None)\n--\n\n"}, {}};
    static PyType_Slot memory_slots[] = {{Py_bf_getbuffer, (void *)Memory::get_buffer}, {0, nullptr}};
    static PyType_Slot loan_slots[] = {
        {Py_bf_getbuffer, (void *)Loan::get_buffer}, {Py_bf_releasebuffer, (void *)Loan::release_buffer},
        {Py_mp_ass_subscript, (void *)Loan::assign}, {Py_tp_methods, loan_methods}, {0, nullptr}};
    static PyGetSetDef holder_fields[] = {{"payload", Holder::payload, nullptr, nullptr, nullptr}, {}};
    static PyType_Slot holder_slots[] = {{Py_tp_getset, holder_fields}, {0, nullptr}};
    const auto itself = [](nb::object self) { return self; };

    nb::class_<Memory>(m, "Memory", nb::pooled(), nb::type_slots(memory_slots));

    nb::class_<Holder>(m, "Holder", nb::type_slots(holder_slots))
        .def("__enter__", itself)
        .def("__array__", &Holder::array, "dtype"_a = nb::none(), "copy"_a = nb::none());

    nb::class_<Sample, Holder>(m, "Sample", nb::pooled(), "A received message, whose payload lies in its publisher's pool.")
        .def_prop_ro("key", [](const Sample &s) { return py_text(s.key.c_str()); })
        .def_prop_ro("encoding", [](const Sample &s) { return py_text(s.encoding.c_str()); })
        .def_prop_ro("attachment", &Sample::attachment)
        .def_prop_ro("source", [](const Sample &s) { return s.about.source; })
        .def_prop_ro("sequence", [](const Sample &s) { return s.about.sequence; })
        .def_prop_ro("missed", [](const Sample &s) { return s.about.missed; })
        .def_prop_ro("priority", [](const Sample &s) { return s.about.priority; })
        .def_prop_ro("deleted", [](const Sample &s) { return s.about.deleted; })
        .def_prop_ro("redelivered", [](const Sample &s) { return s.about.redelivered; })
        .def_prop_ro("time_ns", [](const Sample &s) { return s.about.time ? std::optional(s.about.time) : std::nullopt; })
        .def("read", &Sample::read, "size"_a = nb::none(), "offset"_a = 0)
        .def("release", [](Sample &s) { s.conclude(SP_JOB_DONE); })
        .def("forfeit", [](Sample &s) { s.conclude(SP_JOB_FORFEITED); })
        .def("decline", [](Sample &s) { s.conclude(SP_JOB_DECLINED); })
        .def("__exit__", [](Sample &s, nb::handle raised, nb::handle, nb::handle) {
            s.conclude(raised.is_none() ? SP_JOB_DONE : SP_JOB_FORFEITED);
        }, nb::arg().none(), nb::arg().none(), nb::arg().none());

    nb::class_<Loan, Holder>(m, "Loan", nb::pooled(), nb::type_slots(loan_slots), "Shared memory to fill, and then publish or discard.")
        .def("__len__", [](const Loan &l) { return l.get().loan.size; })
        .def("__getitem__", [](const Loan &l, nb::handle index) -> nb::object { return l.view()[index]; })
        .def("trim", [](Loan &l, size_t start, size_t stop) { check(sp.trim(&l.sole_memory().loan, start, stop)); }, "start"_a, "stop"_a)
        .def("discard", &Holder::drop)
        .def("__exit__", [](Loan &l, nb::handle, nb::handle, nb::handle) { l.drop(); }, nb::arg().none(), nb::arg().none(), nb::arg().none())
        .def("_publish", [](Loan &self, std::optional<size_t> size, nb::handle key, nb::handle encoding, nb::handle attachment,
                            int priority, Seconds timeout) {
            return publish(self, size, Options(key, encoding, attachment, priority).c, timeout);
        }, "size"_a = nb::none(), nb::kw_only(), "key"_a = nb::none(), OPTION_ARGS);

    m.def("copy_to_loan", [](nb::handle payload, nb::callable borrow) {
        const Bytes bytes(payload);
        const nb::object loan = borrow(bytes.size());
        if (bytes.size()) memcpy(nb::cast<Loan &>(loan).get().loan.data, bytes.data(), bytes.size());
        return loan;
    });
}

static void bind_sessions(nb::module_ &m) {
    m.def("session_open", [](nb::str dir, nb::str name, size_t pool_bytes) {
        const sp_session_config config{c_text(dir), c_text(name), pool_bytes};
        sp_session session;
        check(sp.session_open(&config, &session)); // with the GIL, since it reads the environment
        return session.id;
    });
    m.def("session_put", [](uint64_t session, nb::str key, nb::handle payload, nb::handle encoding, nb::handle attachment,
                            int priority, Seconds timeout) {
        const Bytes bytes(payload);
        const char *key_text = c_key(key);
        return run_publish(Options(nb::none(), encoding, attachment, priority).c, Deadline(timeout), true,
                           [&](auto... rest) { return sp.session_put({session}, key_text, bytes.data(), bytes.size(), rest...); }, bytes.size());
    }, "session"_a, "key"_a, "payload"_a, OPTION_ARGS);
    m.def("session_delete", [](uint64_t session, nb::str key, nb::handle encoding, nb::handle attachment, int priority, Seconds timeout) {
        const char *key_text = c_key(key);
        return run_publish(Options(nb::none(), encoding, attachment, priority).c, Deadline(timeout), true,
                           [&](auto... rest) { return sp.session_delete({session}, key_text, rest...); });
    }, "session"_a, "key"_a, OPTION_ARGS);
    m.def("session_close", [](uint64_t session) { check(without_gil([&] { return sp.session_close({session}); })); });
}

static void bind_publishers(nb::module_ &m) {
    m.def("publisher_open", [](uint64_t session, nb::str key, size_t pool_bytes, size_t slots, size_t slot_bytes, nb::str encoding,
                               int history, int destination, bool timestamps, nb::str require_group) {
        const sp_publisher_config config{pool_bytes, slots, slot_bytes, c_text(encoding), c_text(require_group),
                                         history, destination, timestamps, false};
        const char *key_text = c_key(key);
        sp_publisher publisher;
        check(without_gil([&] { return sp.publisher_open({session}, key_text, &config, &publisher); }));
        return publisher.id;
    });
    m.def("wait_subscribers", [](uint64_t publisher, int count, Seconds timeout) {
        check(wait_in_slices(timeout, SP_TIMEOUT, [&](int64_t wait) { return sp.wait_subscribers({publisher}, count, wait); }));
    }, "publisher"_a, "count"_a, "timeout"_a.none());
    m.def("borrow", [](uint64_t publisher, size_t size, Seconds timeout) {
        return borrow_with(sp.borrow, publisher, size, timeout);
    }, "publisher"_a, "size"_a, "timeout"_a.none());
    m.def("put", [](uint64_t publisher, nb::handle payload, nb::handle key, nb::handle encoding, nb::handle attachment,
                    int priority, Seconds timeout) {
        const Bytes bytes(payload);
        return run_publish(Options(key, encoding, attachment, priority).c, Deadline(timeout), true,
                           [&](auto... rest) { return sp.put({publisher}, bytes.data(), bytes.size(), rest...); }, bytes.size());
    }, "publisher"_a, "payload"_a, "key"_a.none(), OPTION_ARGS);
    m.def("flush", [](uint64_t publisher, Seconds timeout) {
        check(wait_in_slices(timeout, SP_TIMEOUT, [&](int64_t wait) { return sp.flush({publisher}, wait); }));
    }, "publisher"_a, "timeout"_a.none());
    m.def("publisher_stats", [](uint64_t publisher) {
        sp_publisher_stats s;
        check(sp.publisher_get_stats({publisher}, &s));
        return nb::make_tuple(s.published, s.subscribers, s.bytes_in_use, s.redelivered, s.dropped);
    });
    m.def("publisher_end", [](uint64_t publisher) { check(without_gil([&] { return sp.publisher_end({publisher}); })); });
    m.def("publisher_close", [](uint64_t publisher) { check(without_gil([&] { return sp.publisher_close({publisher}); })); });
}

// Poller is a base class of Subscriber, since a method in Python would add half to the time of a poll.
struct Poller {
    sp_subscriber subscriber;

    static PyObject *try_recv(PyObject *self, PyObject *) {
        return call_from_slot<Poller>(self, [](const Poller &p) {
            sp_sample got;
            return sample_or_none(sp.recv(p.subscriber, 0, &got), got);
        });
    }
};

static void bind_subscribers(nb::module_ &m) {
    static PyMethodDef methods[] = {{"try_recv", Poller::try_recv, METH_NOARGS, "Return the next sample, if one is waiting."}, {}};
    static PyType_Slot slots[] = {{Py_tp_methods, methods}, {0, nullptr}};
    nb::class_<Poller>(m, "Poller", nb::type_slots(slots))
        .def("__init__", [](Poller *self, uint64_t subscriber) { new (self) Poller{{subscriber}}; });

    m.def("subscriber_open", [](uint64_t session, nb::str key, bool tensors, std::tuple<int, int, int64_t> queue, int origin,
                                int max_held, bool report_ends, bool timestamps, nb::str group, int publishers) {
        const auto [kind, capacity, block_at_most] = queue;
        const sp_subscriber_config config{{kind, capacity, block_at_most}, c_text(group), origin, max_held,
                                          report_ends, timestamps, false, publishers};
        const char *key_text = c_key(key);
        sp_subscriber subscriber;
        const auto open = tensors ? sp.tensor_subscriber_open : sp.subscriber_open;
        check(without_gil([&] { return open({session}, key_text, &config, &subscriber); }));
        return subscriber.id;
    });
    m.def("subscriber_add", [](uint64_t subscriber, nb::str key) { check(sp.subscriber_add({subscriber}, c_key(key))); });
    m.def("subscriber_remove", [](uint64_t subscriber, nb::str key) { check(sp.subscriber_remove({subscriber}, c_key(key))); });
    m.def("recv", [](uint64_t subscriber, Seconds timeout) -> nb::object {
        sp_sample got;
        return sample_or_none(wait_in_slices(timeout, SP_EMPTY, [&](int64_t wait) { return sp.recv({subscriber}, wait, &got); }), got);
    }, "subscriber"_a, "timeout"_a.none());
    m.def("subscriber_open_fd", [](uint64_t subscriber) {
        int fd;
        check(sp.subscriber_open_fd({subscriber}, &fd));
        return fd;
    });
    m.def("subscriber_stats", [](uint64_t subscriber) {
        sp_subscriber_stats s;
        check(sp.subscriber_get_stats({subscriber}, &s));
        return nb::make_tuple(s.received, s.missed, s.waiting, s.held, s.publishers, s.stranded);
    });
    m.def("subscriber_drain", [](uint64_t subscriber) { check(sp.subscriber_drain({subscriber})); });
    m.def("subscriber_close", [](uint64_t subscriber) { check(without_gil([&] { return sp.subscriber_close({subscriber}); })); });
}

NB_MODULE(_native, m) {
    nb::set_leak_warnings(false); // a daemon thread may hold a sample at exit
    m.def("load", &load);
    bind_memory(m);
    bind_sessions(m);
    bind_publishers(m);
    bind_subscribers(m);
    bind_tensors(m);
    bind_gpu(m);
    bind_calls(m);
    watch_forks();
}
