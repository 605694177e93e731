// The calls behind samepage/_rpc.py.
#pragma once

#include "memory.h"

// Runs receive(options, &sample), and returns the sample, or None after a stream's last.
template <class Receive>
nb::object reply_from(Receive receive) {
    sp_sample got;
    sp_options options{};
    options.interruptible = runs_signal_handlers();
    const sp_status status = without_gil([&] { return receive(&options, &got); });
    if (status == SP_DONE) return nb::none();
    if (status == SP_INTERRUPTED) run_signal_handlers();
    check(status);
    return Sample::own(got);
}

// A request and its loans end with the answer, whatever views there are, so Python only gets to copy them.
inline sp_loan copy_reply(const sp_request &request, nb::handle payload) {
    const Bytes bytes(payload);
    sp_loan loan;
    check(without_gil([&] { return sp.reply_borrow(&request, bytes.size(), &loan); }));
    memcpy(loan.data, bytes.data(), bytes.size());
    return loan;
}

inline sp_request request_with(uint64_t id) { return {id, nullptr, nullptr, 0, 0}; }

inline void bind_calls(nb::module_ &m) {
    using namespace nb::literals;

    m.def("client_open", [](uint64_t session, nb::str key, size_t pool_bytes) {
        sp_client client;
        check(sp.client_open({session}, c_text(key), pool_bytes, &client));
        return client.id;
    });
    m.def("wait_server", [](uint64_t client, Seconds timeout) {
        check(patiently(timeout, SP_TIMEOUT, [&](int64_t wait) { return sp.wait_server({client}, wait); }));
    }, "client"_a, "timeout"_a.none());
    m.def("client_borrow", [](uint64_t client, size_t size, Seconds timeout) { return borrow_with(sp.client_borrow, client, size, timeout); },
          "client"_a, "size"_a, "timeout"_a.none());
    m.def("call", [](Loan &request, Seconds timeout) {
        const Deadline deadline(timeout);
        sp_loan loan = request.surrender();
        return reply_from([&](auto options, auto into) { return sp.call(&loan, options, deadline.left(), into); });
    }, "request"_a, "timeout"_a.none());
    m.def("stream_open", [](Loan &request, Seconds timeout) {
        const Deadline deadline(timeout);
        sp_loan loan = request.surrender();
        sp_stream stream;
        check(without_gil([&] { return sp.stream_open(&loan, deadline.left(), &stream); }));
        return stream.id;
    }, "request"_a, "timeout"_a.none());
    m.def("stream_recv", [](uint64_t stream) { return reply_from([&](auto... rest) { return sp.stream_recv({stream}, rest...); }); });
    m.def("stream_close", [](uint64_t stream) { check(sp.stream_close({stream})); });
    m.def("client_close", [](uint64_t client) { check(without_gil([&] { return sp.client_close({client}); })); });

    m.def("server_open", [](uint64_t session, nb::str key, int concurrency, size_t pool_bytes) {
        const sp_server_config config{concurrency, pool_bytes};
        sp_server server;
        check(sp.server_open({session}, c_text(key), &config, &server));
        return server.id;
    });
    m.def("accept", [](uint64_t server, Seconds timeout) {
        sp_request r;
        const sp_status status = patiently(timeout, SP_EMPTY, [&](int64_t wait) { return sp.accept({server}, wait, &r); });
        if (status == SP_EMPTY) raise_made_by("from_status", static_cast<int>(SP_TIMEOUT), "no call came in time");
        check(status);
        return nb::make_tuple(r.id, text(r.key), nb::bytes(r.data, r.size), r.deadline);
    }, "server"_a, "timeout"_a.none());
    m.def("request_check", [](uint64_t id) {
        const sp_request request = request_with(id);
        check(without_gil([&] { return sp.request_check(&request); }));
    });
    m.def("reply_part", [](uint64_t id, nb::handle payload) {
        const sp_request request = request_with(id);
        sp_loan loan = copy_reply(request, payload);
        check(without_gil([&] { return sp.reply_part(&request, &loan); }));
    });
    m.def("reply", [](uint64_t id, nb::handle payload) {
        sp_request request = request_with(id);
        sp_loan loan = payload.is_none() ? sp_loan{} : copy_reply(request, payload);
        check(without_gil([&] { return sp.reply(&request, loan.id ? &loan : nullptr); }));
    }, "request"_a, "payload"_a.none());
    m.def("reply_error", [](uint64_t id, nb::bytes message) {
        sp_request request = request_with(id);
        const char *c_message = message.c_str();
        check(without_gil([&] { return sp.reply_error(&request, c_message); }));
    });
    m.def("server_close", [](uint64_t server) { check(without_gil([&] { return sp.server_close({server}); })); });
}
