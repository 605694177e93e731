// Python's buffers and strings as arguments of the C API.
#pragma once

#include <string_view>

#include "library.h"

// Reports whether a buffer's format has Python objects or pointers. Field names stand between colons.
inline bool has_pointers(std::string_view format) {
    bool in_name = false;
    for (size_t i = 0; i < format.size(); i++) {
        in_name ^= format[i] == ':';
        const bool is_complex = format[i] == 'Z' && format.find_first_of("efdg", i) == i + 1;
        if (!in_name && !is_complex && strchr("O&PzZX", format[i])) return true;
    }
    return false;
}

// Bytes is any contiguous buffer of the caller's that means the same in another process, or None.
struct Bytes {
    Py_buffer buffer{};

    explicit Bytes(nb::handle from, bool optional = false) {
        if (optional && from.is_none()) return;
        bool pointers;
        if (PyObject_GetBuffer(from.ptr(), &buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) == 0) {
            pointers = buffer.format && has_pointers(buffer.format);
        } else { // some of NumPy's types have no format, such as dates and strings of any length
            PyErr_Clear();
            if (PyObject_GetBuffer(from.ptr(), &buffer, PyBUF_SIMPLE) != 0) throw nb::python_error();
            pointers = nb::getattr(nb::getattr(from, "dtype", nb::none()), "hasobject", nb::none()).is(Py_True);
        }
        if (pointers) {
            PyBuffer_Release(&buffer);
            raise_error("InvalidError", "this buffer holds Python objects or pointers, which mean nothing in another process; "
                                        "convert it to numbers, or encode it as bytes");
        }
    }
    Bytes(const Bytes &) = delete;
    ~Bytes() { PyBuffer_Release(&buffer); }

    const void *data() const { return buffer.obj && !buffer.buf ? "" : buffer.buf; }
    size_t size() const { return static_cast<size_t>(buffer.len); }
};

// Returns a str as a C string, or null for None. For one that C cannot take, it raises the named error.
inline const char *c_string(nb::handle from, const char *error) {
    if (from.is_none()) return nullptr;
    if (!PyUnicode_Check(from.ptr())) throw nb::type_error("keys, names and encodings must be str");
    Py_ssize_t size;
    const char *s = PyUnicode_AsUTF8AndSize(from.ptr(), &size);
    if (!s) {
        if (!PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) throw nb::python_error();
        PyErr_Clear();
        raise_error(error, nb::str("{!a} cannot be encoded as UTF-8").format(from));
    }
    // C would silently take only the start.
    if (strlen(s) != static_cast<size_t>(size)) raise_error(error, nb::str("{!a} has an embedded null character").format(from));
    return s;
}

inline const char *c_text(nb::handle from) { return c_string(from, "InvalidError"); }
inline const char *c_key(nb::handle from) { return c_string(from, "InvalidKeyError"); }

// Options is an sp_options, and keeps its attachment's buffer alive.
struct Options {
    Bytes attachment;
    sp_options c;

    Options(nb::handle key, nb::handle encoding, nb::handle attached, int priority)
        : attachment(attached, true), c{c_key(key), c_text(encoding), attachment.data(), attachment.size(), priority, false, nullptr, nullptr} {}
};
