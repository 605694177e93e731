// The calls behind samepage/_client.py and _server.py.
#pragma once

#include "memory.h"

// Runs call(options) without the GIL, and raises any error. It returns false at the end of a stream.
template <class Call>
bool run_rpc(Call call) {
    sp_options options{};
    options.interruptible = runs_signal_handlers();
    const sp_status status = without_gil([&] { return call(&options); });
    if (status == SP_DONE) return false;
    if (status == SP_INTERRUPTED) run_signal_handlers();
    check(status);
    return true;
}

// Runs receive(options, &sample), and returns the sample, or None after a stream's last.
template <class Receive>
nb::object reply_from(Receive receive) {
    sp_sample got;
    return run_rpc([&](auto options) { return receive(options, &got); }) ? Sample::wrap(got) : nb::none();
}

// Python keeps only a request's handle, which is all that the C API reads.
inline sp_request request_with(uint64_t id) { return {id, nullptr, nullptr, 0, 0}; }

// Fails a request that the program has dropped. It ignores the status, since nobody is left to tell.
inline void abandon(uint64_t id) {
    sp_request request = request_with(id);
    sp.reply_error(&request, "the server dropped the request without an answer");
}

inline void bind_calls(nb::module_ &m) {
    using namespace nb::literals;

    m.def("client_open", [](uint64_t session, nb::str key, size_t pool_bytes) {
        sp_client client;
        check(sp.client_open({session}, c_key(key), pool_bytes, &client));
        return client.id;
    });
    m.def("wait_server", [](uint64_t client, Seconds timeout) {
        check(wait_in_slices(timeout, SP_TIMEOUT, [&](int64_t wait) { return sp.wait_server({client}, wait); }));
    }, "client"_a, "timeout"_a.none());
    m.def("client_borrow", [](uint64_t client, size_t size, Seconds timeout, bool retrying) {
        return borrow_with(sp.client_borrow, client, size, timeout, retrying);
    }, "client"_a, "size"_a, "timeout"_a.none(), "retrying"_a = false);
    m.def("call", [](Loan &request, Seconds timeout) {
        const Deadline deadline(timeout);
        sp_loan loan = request.detach();
        return reply_from([&](auto options, auto into) { return sp.call(&loan, options, deadline.left(), into); });
    }, "request"_a, "timeout"_a.none());
    m.def("stream_open", [](Loan &request, Seconds timeout) {
        const Deadline deadline(timeout);
        sp_loan loan = request.detach();
        sp_stream stream;
        run_rpc([&](auto options) { return sp.stream_open(&loan, options, deadline.left(), &stream); });
        return stream.id;
    }, "request"_a, "timeout"_a.none());
    m.def("stream_start", [](Loan &request, Seconds timeout, int eventfd, bool streamed) {
        const Deadline deadline(timeout);
        sp_loan loan = request.detach();
        sp_stream stream;
        check((streamed ? sp.stream_start : sp.call_start)(&loan, deadline.left(), eventfd, &stream));
        return stream.id;
    }, "request"_a, "timeout"_a.none(), "eventfd"_a, "streamed"_a);
    m.def("stream_try_recv", [](uint64_t stream) {
        sp_sample got;
        const sp_status status = sp.stream_recv({stream}, nullptr, &got);
        if (status == SP_DONE) {
            PyErr_SetNone(PyExc_EOFError);
            throw nb::python_error();
        }
        return sample_or_none(status, got);
    });
    m.def("stream_recv", [](uint64_t stream) { return reply_from([&](auto... rest) { return sp.stream_recv({stream}, rest...); }); });
    m.def("stream_close", [](uint64_t stream) { check(sp.stream_close({stream})); });
    m.def("client_close", [](uint64_t client) { check(without_gil([&] { return sp.client_close({client}); })); });

    m.def("server_open", [](uint64_t session, nb::str key, int concurrency, size_t pool_bytes) {
        const sp_server_config config{concurrency, pool_bytes};
        sp_server server;
        check(sp.server_open({session}, c_key(key), &config, &server));
        return server.id;
    });
    m.def("server_open_fd", [](uint64_t server) {
        int fd;
        check(sp.server_open_fd({server}, &fd));
        return fd;
    });
    m.def("accept", [](uint64_t server, Seconds timeout) -> nb::object {
        sp_request r;
        const sp_status status = wait_in_slices(timeout, SP_EMPTY, [&](int64_t wait) { return sp.accept({server}, wait, &r); });
        if (status == SP_EMPTY) return nb::none();
        check(status);
        // A signal that came during the wait is raised on return, before Python can own the request.
        const nb::capsule guard(reinterpret_cast<void *>(r.id), [](void *id) noexcept { abandon(reinterpret_cast<uint64_t>(id)); });
        sp_sample payload;
        check(sp.request_retain(&r, &payload));
        return nb::make_tuple(r.id, Sample::wrap(payload), r.deadline, guard);
    }, "server"_a, "timeout"_a.none());
    m.def("request_check", [](uint64_t id) {
        const sp_request request = request_with(id);
        check(sp.request_check(&request));
    });
    m.def("reply_borrow", [](uint64_t id, size_t size) {
        const sp_request request = request_with(id);
        return make_loan([&](sp_loan *into) {
            run_publish({}, Deadline(std::nullopt), true, [&](auto options, auto...) { return sp.reply_borrow(&request, size, options, into); });
        });
    });
    m.def("reply_part", [](uint64_t id, Loan &part, std::optional<size_t> size) {
        const sp_request request = request_with(id);
        sp_loan loan = part.detach(size);
        run_publish({}, Deadline(std::nullopt), false, [&](auto options, auto...) { return sp.reply_part(&request, &loan, options); });
    }, "request"_a, "part"_a, "size"_a.none());
    m.def("reply", [](uint64_t id, Loan *reply, std::optional<size_t> size, bool wait) {
        sp_loan loan = reply ? reply->detach(size) : sp_loan{};
        sp_request request = request_with(id);
        run_rpc([&](auto options) { return sp.reply_with(&request, reply ? &loan : nullptr, options, wait); });
    }, "request"_a, "reply"_a.none(), "size"_a.none(), "wait"_a);
    m.def("reply_error", [](uint64_t id, nb::bytes message) {
        sp_request request = request_with(id);
        const char *c_message = message.c_str();
        check(without_gil([&] { return sp.reply_error(&request, c_message); }));
    });
    m.def("abandon", abandon);
    m.def("server_shutdown", [](uint64_t server, Seconds timeout) {
        check(wait_in_slices(timeout, SP_TIMEOUT, [&](int64_t wait) { return sp.server_shutdown({server}, wait); }));
    }, "server"_a, "timeout"_a.none());
    m.def("server_close", [](uint64_t server) { check(without_gil([&] { return sp.server_close({server}); })); });
}
