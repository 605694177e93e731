// libsamepage, loaded on demand, and its statuses as exceptions.
#pragma once

#include <dlfcn.h>
#include <nanobind/nanobind.h>
#include <samepage.h>
#include <unistd.h>

#include <cstring>

namespace nb = nanobind;

#define FUNCTIONS(F)                                                                                          \
    F(last_error) F(last_end) F(session_open) F(session_put) F(session_delete) F(session_close)               \
    F(publisher_open) F(wait_subscribers) F(borrow) F(trim) F(publish) F(discard) F(put) F(publisher_get_stats) \
    F(publisher_end) F(publisher_close) F(subscriber_open) F(subscriber_add) F(subscriber_remove) F(recv)     \
    F(release) F(subscriber_open_fd) F(subscriber_get_stats) F(subscriber_drain) F(subscriber_close)          \
    F(tensor_publisher_open) F(tensor_borrow) F(tensor_emit) F(tensor_subscriber_open) F(tensor_recv) \
    F(flush) F(client_open) F(wait_server) F(client_borrow) F(call) F(stream_open) F(stream_recv)             \
    F(stream_close) F(client_close) F(server_open) F(accept) F(request_check) F(reply_borrow) F(reply_part)   \
    F(reply_with) F(reply_error) F(server_shutdown) F(server_close) F(server_open_fd) F(request_retain) F(call_start) F(stream_start)   \
    F(tensor_report_health) F(tensor_get_health) F(tensor_commit) F(tensor_copy) F(tensor_wait) F(tensor_sync) \
    F(forfeit) F(conclude) F(set_retrying)

inline struct {
#define DECLARE(name) decltype(&sp_##name) name;
    FUNCTIONS(DECLARE)
} sp;

inline void load(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library) throw nb::import_error(dlerror());
#define FIND(name) \
    if (!(sp.name = reinterpret_cast<decltype(sp.name)>(dlsym(library, "sp_" #name)))) throw nb::import_error(dlerror());
    FUNCTIONS(FIND)
}

// A peer in another language may send text that is not UTF-8.
inline nb::object text(const char *s) {
    return nb::steal(PyUnicode_DecodeUTF8(s, static_cast<Py_ssize_t>(strlen(s)), "replace"));
}

// Runs Python's C functions, where they may have to take the GIL. At exit Python ends a
// daemon thread that does, by an unwinding that would crash in our callers.
template <class Call>
auto parking_at_exit(Call call) {
    try {
        return call();
    } catch (...) {
        for (;;) pause();
    }
}

template <class... Args>
[[noreturn]] void raise_made_by(const char *factory, Args &&...args) {
    const nb::tuple all = nb::make_tuple(args...);
    const nb::object errors = nb::steal(parking_at_exit([] { return PyImport_ImportModule("samepage._errors"); }));
    if (!errors.is_valid()) throw nb::python_error();
    const nb::object make = errors.attr(factory);
    const nb::object error = nb::steal(parking_at_exit([&] { return PyObject_CallObject(make.ptr(), all.ptr()); }));
    if (error.is_valid()) PyErr_SetObject(error.type().ptr(), error.ptr());
    throw nb::python_error();
}

inline void check(sp_status status) {
    if (status == SP_OK) return;
    if (status == SP_END) {
        const sp_end end = *sp.last_end();
        raise_made_by("from_end", text(sp.last_error()), text(end.key), end.source, end.cause, end.remaining);
    }
    raise_made_by("from_status", static_cast<int>(status), text(sp.last_error()));
}
