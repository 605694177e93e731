// Samples and loans, and what keeps their memory alive.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <memory>
#include <string>
#include <string_view>

#include "waiting.h"

// Constructs in place, which spares nb::cast's look-up and move.
template <class T, class... Args>
nb::object make(nb::handle type, const Args &...args) {
    nb::object made = nb::inst_alloc(type);
    new (nb::inst_ptr<T>(made)) T(args...);
    nb::inst_mark_ready(made);
    return made;
}

// Runs call(object) for one of Python's own slots, which on the path of every message are worth the
// dispatch that they spare. The call must raise only through nb::python_error.
template <class T, class Call>
PyObject *directly(PyObject *self, Call call) {
    if (!nb::inst_ready(self)) return PyErr_Format(PyExc_TypeError, "this %s was not made by samepage", Py_TYPE(self)->tp_name);
    try {
        return call(*nb::inst_ptr<T>(self)).release().ptr();
    } catch (nb::python_error &error) {
        error.restore();
        return nullptr;
    } catch (const std::bad_alloc &) {
        return PyErr_NoMemory();
    }
}

inline constexpr char LOST_IN_FORK[] = "this process was forked, and did not inherit that memory";

// Memory owns a C handle, and gives it back when nothing refers to it. Every view
// refers to it. Counting buffer exports would not do: NumPy and PyTorch release
// the export at once, and keep only the object.
struct Memory {
    sp_loan loan{};
    sp_sample sample{};
    int kind = SP_HOST;
    uintptr_t stream = 0;  // that has been given the loan, which is not committed yet
    bool released = false; // by the program's word, without which a job is not done

    // For fork.h, all of them are in a list, which the GIL guards.
    static inline Memory *newest;
    Memory *older = newest, *newer = nullptr;
    std::unique_ptr<std::string> copy;
    bool lost = false; // in a forked child that has no copy

    Memory() {
        if (older) older->newer = this;
        newest = this;
    }
    Memory(const Memory &) = delete;
    ~Memory() {
        (newer ? newer->older : newest) = older;
        if (older) older->newer = newer;
        if (loan.id && stream) sp.tensor_commit(&loan, stream); // or its late write could land on another tensor
        if (loan.id) sp.discard(&loan);
        if (sample.id) (released ? sp.release : sp.forfeit)(&sample);
    }

    static int get_buffer(PyObject *self, Py_buffer *view, int flags) {
        const Memory &m = *nb::inst_ptr<Memory>(self);
        if (m.kind == SP_DEVICE || m.lost) {
            view->obj = nullptr;
            PyErr_SetString(PyExc_BufferError, m.lost ? LOST_IN_FORK
                : "the elements are in GPU memory, which the host cannot view; use torch.from_dlpack or cupy.from_dlpack");
            return -1;
        }
        void *data = m.loan.id ? m.loan.data : const_cast<void *>(m.sample.data);
        return PyBuffer_FillInfo(view, self, data, static_cast<Py_ssize_t>(m.loan.size + m.sample.size), !m.loan.id, flags);
    }
};

// Holder is a claim on Memory that can be given up early.
struct Holder {
    nb::object memory;

    Holder() {
        static const nb::handle type = nb::type<Memory>();
        memory = make<Memory>(type);
    }

    Memory &get() const {
        if (!memory.is_valid()) raise_made_by("StaleError", "this sample has been released, or this loan published or discarded");
        Memory &m = *nb::inst_ptr<Memory>(memory);
        if (m.lost) raise_made_by("ForkedError", LOST_IN_FORK);
        return m;
    }

    nb::object view() const {
        get();
        const nb::object alive = memory; // allocating can run the collector, and so any code
        PyObject *view = PyMemoryView_FromObject(alive.ptr());
        if (!view) throw nb::python_error();
        return nb::steal(view);
    }

    static PyObject *payload(PyObject *self, void *) {
        return directly<Holder>(self, [](const Holder &h) { return h.view(); });
    }

    // NumPy would otherwise make an array of one object.
    nb::object array(nb::handle dtype, nb::handle copy) const {
        using namespace nb::literals;
        const nb::object as_array = nb::module_::import_("numpy").attr(copy.is(Py_True) ? "array" : "asarray");
        return as_array(view(), "dtype"_a = dtype);
    }

    void drop() { memory.reset(); }
};

struct Sample : Holder {
    sp_sample about{}; // only its numbers are used, and they outlive the memory
    std::string key, encoding;

    explicit Sample(const sp_sample &got) : about(got), key(got.key), encoding(got.encoding) { get().sample = got; }

    static nb::object own(const sp_sample &got) {
        static const nb::handle type = nb::type<Sample>();
        return make<Sample>(type, got);
    }

    // Gives up the sample with a word on its job. A view may keep the memory for
    // long after that, as a loop's variable does, and must not keep the word back.
    void conclude(int outcome) {
        if (!memory.is_valid()) return;
        Memory &m = *nb::inst_ptr<Memory>(memory);
        m.released = true;
        if (outcome != SP_JOB_DONE || Py_REFCNT(memory.ptr()) > 1) sp.conclude(&m.sample, outcome);
        drop();
    }

    nb::bytes read(std::optional<size_t> size, size_t offset) const {
        const sp_sample &s = get().sample;
        offset = std::min(offset, s.size);
        return nb::bytes(static_cast<const char *>(s.data) + offset, std::min(size.value_or(s.size), s.size - offset));
    }

    nb::object attachment() const {
        const sp_sample &s = get().sample;
        return s.attachment ? nb::object(nb::bytes(s.attachment, s.attachment_size)) : nb::none();
    }
};

inline nb::object sample_or_none(sp_status status, const sp_sample &got) {
    if (status == SP_EMPTY) return nb::none();
    check(status);
    return Sample::own(got);
}

struct Loan : Holder {
    // unviewed returns the memory, once no view could write to it any more.
    Memory &unviewed() const {
        Memory &m = get();
        if (Py_REFCNT(memory.ptr()) > 1) {
            PyErr_SetString(PyExc_BufferError,
                "a writable view of this loan is still alive, and could change what subscribers see; "
                "delete every memoryview, slice and array of it first, or fill it through write()");
            throw nb::python_error();
        }
        return m;
    }

    sp_loan surrender(std::optional<size_t> size = {}, nb::object *spent = nullptr) {
        sp_loan loan = std::exchange(unviewed().loan, {});
        loan.size = size.value_or(loan.size);
        if (spent) *spent = std::move(memory);
        drop();
        return loan;
    }

    static int get_buffer(PyObject *self, Py_buffer *view, int flags) {
        const nb::object &memory = nb::inst_ptr<Loan>(self)->memory;
        view->obj = nullptr;
        if (!nb::inst_ready(self) || !memory.is_valid()) {
            PyErr_SetString(PyExc_BufferError, "this loan has been published or discarded");
            return -1;
        }
        // Only numpy.ndarray(buffer=) asks like this. It would refer to the loan and not to its memory.
        if ((flags & PyBUF_ANY_CONTIGUOUS) == PyBUF_ANY_CONTIGUOUS) {
            PyErr_SetString(PyExc_BufferError, "pass loan.payload here, so that the loan knows of the view");
            return -1;
        }
        return Memory::get_buffer(memory.ptr(), view, flags);
    }

    // Assigns as to a memoryview, but makes none for bytes that fit a plain slice.
    static int assign(PyObject *self, PyObject *index, PyObject *value) {
        Py_ssize_t start, stop, step;
        if (value && PyBytes_CheckExact(value) && PySlice_Check(index)) {
            if (PySlice_Unpack(index, &start, &stop, &step) != 0) return -1;
            if (const Loan &l = *nb::inst_ptr<Loan>(self); nb::inst_ready(self) && l.memory.is_valid() && step == 1 && !nb::inst_ptr<Memory>(l.memory)->lost) {
                const sp_loan &into = l.get().loan;
                const Py_ssize_t size = PySlice_AdjustIndices(static_cast<Py_ssize_t>(into.size), &start, &stop, step);
                if (size == PyBytes_GET_SIZE(value)) {
                    memcpy(static_cast<char *>(into.data) + start, PyBytes_AS_STRING(value), static_cast<size_t>(size));
                    return 0;
                }
            }
        }
        const nb::object view = nb::steal(PyMemoryView_FromObject(self));
        if (!view.is_valid()) return -1;
        return value ? PyObject_SetItem(view.ptr(), index, value) : PyObject_DelItem(view.ptr(), index);
    }

    // Having one makes numpy.frombuffer hold on to its export.
    static void release_buffer(PyObject *, Py_buffer *) {}
};

// Runs borrow(&loan), which may release the GIL. Memory changes only with the GIL held, since a fork reads it.
template <class Borrow>
Loan lend(Borrow borrow) {
    sp_loan got{};
    borrow(&got);
    Loan loan;
    loan.get().loan = got;
    return loan;
}

template <class Lender>
Loan borrow_with(sp_status (*borrow)(Lender, size_t, int64_t, sp_loan *), uint64_t lender, size_t size, Seconds timeout, bool retrying = false) {
    return lend([&](sp_loan *into) { check(borrowing(timeout, retrying, [&](int64_t wait) { return borrow({lender}, size, wait, into); })); });
}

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
            raise_made_by("InvalidError", "this buffer holds Python objects or pointers, which mean nothing in another process; "
                                          "convert it to numbers, or encode it as bytes");
        }
    }
    Bytes(const Bytes &) = delete;
    ~Bytes() { PyBuffer_Release(&buffer); }

    const void *data() const { return buffer.obj && !buffer.buf ? "" : buffer.buf; }
    size_t size() const { return static_cast<size_t>(buffer.len); }
};

// C would silently take only the start of text with a NUL in it.
inline const char *c_text(nb::handle from) {
    if (from.is_none()) return nullptr;
    if (!PyUnicode_Check(from.ptr())) throw nb::type_error("keys, names and encodings must be str");
    Py_ssize_t size;
    const char *s = PyUnicode_AsUTF8AndSize(from.ptr(), &size);
    if (!s) throw nb::python_error();
    if (strlen(s) != static_cast<size_t>(size)) throw nb::value_error("embedded null character");
    return s;
}

struct Options {
    Bytes attachment;
    sp_options c;

    Options(nb::handle key, nb::handle encoding, nb::handle attached, int priority)
        : attachment(attached, true), c{c_text(key), c_text(encoding), attachment.data(), attachment.size(), priority, false, nullptr, nullptr} {}
};
