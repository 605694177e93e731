// Samples and loans, and what keeps their memory alive.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <memory>
#include <string>

#include "arguments.h"
#include "waiting.h"

// Constructs a T in a new Python object, which spares nb::cast's look-up and move.
template <class T, class... Args>
nb::object make_instance(nb::handle type, const Args &...args) {
    nb::object made = nb::inst_alloc(type);
    new (nb::inst_ptr<T>(made)) T(args...);
    nb::inst_mark_ready(made);
    return made;
}

// Runs call(object) from one of Python's own type slots. Methods on the path of every message use those,
// to spare nanobind's dispatch. The call must raise only through nb::python_error.
template <class T, class Call>
PyObject *call_from_slot(PyObject *self, Call call) {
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
    uintptr_t stream = 0;  // the CUDA stream that has been given the loan, until that is committed
    bool released = false; // the program has released the sample; otherwise its job is forfeited

    // For fork.h, all of them are in a list, which the GIL guards.
    static inline Memory *newest;
    Memory *older = newest, *newer = nullptr;
    std::unique_ptr<std::string> copy;
    bool lost = false; // this is a forked child, and has no copy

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

// Holder is a reference to Memory that the program can drop early, by releasing or discarding.
struct Holder {
    nb::object memory;

    Holder() {
        static const nb::handle type = nb::type<Memory>();
        memory = make_instance<Memory>(type);
    }

    Memory &get() const {
        if (!memory.is_valid()) raise_error("StaleError", "this sample has been released, or this loan published or discarded");
        Memory &m = *nb::inst_ptr<Memory>(memory);
        if (m.lost) raise_error("ForkedError", LOST_IN_FORK);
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
        return call_from_slot<Holder>(self, [](const Holder &h) { return h.view(); });
    }

    // Implements __array__, without which NumPy would make an array of one object.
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

    static nb::object wrap(const sp_sample &got) {
        static const nb::handle type = nb::type<Sample>();
        return make_instance<Sample>(type, got);
    }

    // Drops the sample, and says what became of its job. A view may keep the memory for
    // long after that, as a loop's variable does, and must not delay the outcome.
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
    return Sample::wrap(got);
}

struct Loan : Holder {
    // Returns the memory, and raises BufferError if a view could still write to it.
    Memory &sole_memory() const {
        Memory &m = get();
        if (Py_REFCNT(memory.ptr()) > 1) {
            PyErr_SetString(PyExc_BufferError,
                "a writable view of this loan is still alive, and could change what subscribers see; "
                "delete every memoryview, slice and array of it first, or fill it through write()");
            throw nb::python_error();
        }
        return m;
    }

    // Takes the C loan out of its memory, to be sent. With spent, the caller chooses when the empty memory is freed.
    sp_loan detach(std::optional<size_t> size = {}, nb::object *spent = nullptr) {
        sp_loan loan = std::exchange(sole_memory().loan, {});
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
            const Loan &l = *nb::inst_ptr<Loan>(self);
            const bool usable = nb::inst_ready(self) && l.memory.is_valid() && !nb::inst_ptr<Memory>(l.memory)->lost;
            if (usable && step == 1) {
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

    // Does nothing, but its presence makes numpy.frombuffer hold on to its export.
    static void release_buffer(PyObject *, Py_buffer *) {}
};

// Runs borrow(&loan), which may release the GIL. Memory changes only with the GIL held, since a fork reads it.
template <class Borrow>
Loan make_loan(Borrow borrow) {
    sp_loan got{};
    borrow(&got);
    Loan loan;
    loan.get().loan = got;
    return loan;
}

// Borrows from a publisher or a client.
template <class Lender>
Loan borrow_with(sp_status (*borrow)(Lender, size_t, int64_t, sp_loan *), uint64_t lender, size_t size, Seconds timeout, bool retrying = false) {
    return make_loan([&](sp_loan *into) {
        check(run_borrow(timeout, retrying, [&](int64_t wait) { return borrow({lender}, size, wait, into); }));
    });
}
