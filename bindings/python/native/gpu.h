// The calls that order tensors on CUDA streams.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "tensors.h"

// Source is a tensor in GPU memory that a stream is to copy.
struct Source {
    nb::ndarray<nb::ro, nb::c_contig> array;

    explicit Source(nb::capsule from) {
        if (!nb::try_cast(from, array, false)) {
            raise_error("InvalidError", "a tensor in GPU memory must be contiguous to be copied; call its contiguous(), or fill a loan");
        }
    }
};

// CopiedSources holds the sources whose copies have finished, until a thread with the GIL
// releases them. The library's threads must not wait for the GIL: a busy
// interpreter would hold up their other work, and one that is ending would end them.
// Nor can it be left to Python's threads, which may be waiting for a source's slot.
class CopiedSources {
public:
    // Takes over a source whose copy has finished. It runs on one of the library's threads.
    static void add(void *source) {
        const std::lock_guard lock(instance->mutex);
        instance->sources.emplace_back(static_cast<Source *>(source));
        instance->changed.notify_one();
    }

    // Starts the releasing thread if need be, and releases the sources that have finished. Call it before each copy.
    static void prepare() {
        if (!instance) instance = new CopiedSources;
        if (getpid() == instance->process) instance->clear(); // a forked child may have inherited the mutex locked
    }

    // Ends the releasing thread, before the interpreter exits.
    static void stop() {
        if (!instance || getpid() != instance->process) return;
        without_gil([] {
            std::unique_lock lock(instance->mutex);
            instance->exiting = true;
            instance->changed.notify_one();
            lock.unlock();
            if (instance->releaser.joinable()) instance->releaser.join();
            return SP_OK;
        });
    }

private:
    void clear() {
        std::vector<std::unique_ptr<Source>> finished; // freed after the lock is left, since that runs Python
        const std::lock_guard lock(mutex);
        finished.swap(sources);
    }

    void run() {
        while (await_sources()) {
            const nb::gil_scoped_acquire gil;
            clear();
        }
    }

    // Waits until there are sources to release, and returns false at exit. It pauses first, so that
    // a busy producer, which releases them itself, is seldom asked for the GIL.
    bool await_sources() {
        std::unique_lock lock(mutex);
        do {
            changed.wait(lock, [&] { return exiting || !sources.empty(); });
            lock.unlock();
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
            lock.lock();
        } while (!exiting && sources.empty());
        return !exiting;
    }

    static inline CopiedSources *instance; // never destroyed

    std::mutex mutex;
    std::condition_variable changed;
    std::vector<std::unique_ptr<Source>> sources;
    bool exiting = false;
    const pid_t process = getpid();
    std::thread releaser{[this] { run(); }};
};

// Runs call(&sample), which sets the sample's address. The call may release the GIL, so it gets a copy.
template <class Call>
void update_sample(const Sample &self, Call call) {
    Memory &memory = self.get();
    const nb::object alive = self.memory;
    sp_sample sample = memory.sample;
    check(call(&sample));
    memory.sample = sample;
}

inline void bind_gpu(nb::module_ &m) {
    using namespace nb::literals;

    nb::class_<Source>(m, "Source")
        .def(nb::init<nb::capsule>())
        .def_prop_ro("dtype", [](const Source &s) { return DType{s.array.dtype().code, s.array.dtype().bits, s.array.dtype().lanes}; })
        .def_prop_ro("shape", [](const Source &s) { return Axes(s.array.shape_ptr(), s.array.shape_ptr() + s.array.ndim()); });

    m.def("tensor_copy", [](const Loan &into, const Source &from, uintptr_t stream) {
        CopiedSources::prepare();
        const sp_loan loan = into.get().loan;
        const nb::object alive = into.memory;
        auto kept = std::make_unique<Source>(from);
        const int memory = from.array.device_type() == nb::device::cuda_managed::value ? SP_MANAGED : SP_DEVICE;
        const sp_tensor_source source{from.array.data(), memory, stream, CopiedSources::add, kept.get()};
        check(without_gil([&] { return sp.tensor_copy(&loan, &source); }));
        static_cast<void>(kept.release());
    });
    nb::module_::import_("atexit").attr("register")(nb::cpp_function(CopiedSources::stop));

    m.def("exchange_stream", [](const Loan &loan, uintptr_t stream) { return std::exchange(loan.get().stream, stream); });

    m.def("tensor_wait", [](const Sample &self, uintptr_t stream) {
        // The driver may wait for other streams, and some GPUs make the host wait for a pinned tensor.
        update_sample(self, [&](sp_sample *sample) { return without_gil([&] { return sp.tensor_wait(sample, stream); }); });
    });
    m.def("tensor_sync", [](const Sample &self, Seconds timeout) {
        update_sample(self, [&](sp_sample *sample) {
            return wait_in_slices(timeout, SP_TIMEOUT, [&](int64_t wait) { return sp.tensor_sync(sample, wait); });
        });
    }, "sample"_a, "timeout"_a.none());
}
