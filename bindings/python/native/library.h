// libsamepage, loaded on demand, and its statuses as exceptions.
#pragma once

#include <dlfcn.h>
#include <nanobind/nanobind.h>
#include <samepage.h>
#include <unistd.h>

#include <cstring>

namespace nb = nanobind;

// Applies F to the name of each function that the module uses, in the order of samepage.h.
#define FUNCTIONS(F) \
    F(last_error) F(session_open) F(session_put) F(session_delete) F(session_close) F(publisher_open) \
    F(wait_subscribers) F(borrow) F(set_retrying) F(trim) F(publish) F(discard) F(put) F(flush) \
    F(publisher_get_stats) F(publisher_end) F(publisher_close) F(subscriber_open) F(subscriber_add) \
    F(subscriber_remove) F(recv) F(release) F(forfeit) F(conclude) F(last_end) F(subscriber_open_fd) \
    F(subscriber_get_stats) F(subscriber_drain) F(subscriber_close) F(tensor_publisher_open) F(tensor_borrow) \
    F(tensor_emit) F(tensor_subscriber_open) F(tensor_recv) F(tensor_report_health) F(tensor_get_health) \
    F(tensor_commit) F(tensor_copy) F(tensor_wait) F(tensor_sync) F(client_open) F(wait_server) F(client_borrow) \
    F(call) F(stream_open) F(call_start) F(stream_start) F(stream_recv) F(stream_close) F(client_close) \
    F(server_open) F(accept) F(server_open_fd) F(request_retain) F(request_check) F(reply_borrow) F(reply_part) \
    F(reply_error) F(reply_with) F(server_shutdown) F(server_close)

// The library's functions, without their prefix: sp.borrow is sp_borrow. They are null until load.
inline struct {
#define DECLARE(name) decltype(&sp_##name) name;
    FUNCTIONS(DECLARE)
} sp;

inline void load(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library) throw nb::import_error(dlerror());
#define FIND(name)                                                               \
    sp.name = reinterpret_cast<decltype(sp.name)>(dlsym(library, "sp_" #name)); \
    if (!sp.name) throw nb::import_error(dlerror());
    FUNCTIONS(FIND)
}

// Converts a C string to str. It replaces what is not UTF-8, which a peer in another language may
// send.
inline nb::object py_text(const char *s) {
    return nb::steal(PyUnicode_DecodeUTF8(s, static_cast<Py_ssize_t>(strlen(s)), "replace"));
}

// Runs one of Python's C functions that may have to take the GIL. At exit, Python ends a daemon thread
// that does so, by an unwinding that would crash in our callers. This stops the thread for good
// instead.
template <class Call>
auto hang_if_exiting(Call call) {
    try {
        return call();
    } catch (...) {
        for (;;) pause();
    }
}

// Raises the exception that a class or function of samepage._errors makes from the arguments.
template <class... Args>
[[noreturn]] void raise_error(const char *factory, Args &&...args) {
    const nb::tuple all = nb::make_tuple(args...);
    const nb::object errors = nb::steal(hang_if_exiting([] { return PyImport_ImportModule("samepage._errors"); }));
    if (!errors.is_valid()) throw nb::python_error();
    const nb::object make = errors.attr(factory);
    const nb::object error = nb::steal(hang_if_exiting([&] { return PyObject_CallObject(make.ptr(), all.ptr()); }));
    if (error.is_valid()) PyErr_SetObject(error.type().ptr(), error.ptr());
    throw nb::python_error();
}

// Raises the exception for a status, unless that is SP_OK.
inline void check(sp_status status) {
    if (status == SP_OK) return;
    if (status == SP_END) {
        const sp_end end = *sp.last_end();
        raise_error("from_end", py_text(sp.last_error()), py_text(end.key), end.source, end.cause, end.remaining);
    }
    raise_error("from_status", static_cast<int>(status), py_text(sp.last_error()));
}
