// Waits that release the GIL and let Python's signal handlers run.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>

#include "library.h"

using Seconds = std::optional<double>;

// Deadline is when a timeout in seconds runs out. None, or a very long one, never does.
class Deadline {
public:
    explicit Deadline(Seconds timeout) {
        if (timeout && std::isnan(*timeout)) throw nb::value_error("the timeout is not a number");
        if (timeout && *timeout < 1e9) at = *timeout <= 0 ? 0 : now() + static_cast<int64_t>(*timeout * 1e9);
    }
    // Both return the time that is left as one of the C API's timeouts.
    int64_t left() const { return at <= 0 ? at : std::max<int64_t>(0, at - now()); }
    int64_t left_up_to(int64_t most) const { return at < 0 ? most : std::min(most, left()); }

private:
    static int64_t now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }
    int64_t at = SP_FOREVER;
};

inline void take_gil(PyThreadState *state) {
    hang_if_exiting([&] { PyEval_RestoreThread(state); });
}

template <class Call>
sp_status without_gil(Call call) {
    PyThreadState *state = PyEval_SaveThread();
    const sp_status status = call();
    take_gil(state);
    return status;
}

// Runs call(options), and releases the GIL only if that sleeps. Getting it back from a busy thread takes milliseconds.
template <class Call>
sp_status without_gil_if_asleep(sp_options options, Call call) {
    PyThreadState *state = nullptr;
    options.context = &state;
    options.before_sleep = [](void *saved) { *static_cast<PyThreadState **>(saved) = PyEval_SaveThread(); };
    const sp_status status = call(&options);
    if (state) take_gil(state);
    return status;
}

// Reports whether this is the main thread, the only one in which Python runs signal handlers.
inline bool runs_signal_handlers() {
    thread_local const bool is_main = gettid() == getpid();
    return is_main;
}

inline void run_signal_handlers() {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// Waits with call(timeout), which must lose nothing by giving up, and returns timed_out when it does.
// The first try keeps the GIL. The main thread then waits in slices, and runs signal handlers between them.
template <class Call>
sp_status wait_in_slices(Seconds timeout, sp_status timed_out, Call call) {
    constexpr int64_t slice = SP_MILLISECONDS(100), beyond_held_limit_wait = SP_MILLISECONDS(2000);
    sp_status status = call(0);
    if (status != timed_out && status != SP_HELD_LIMIT) return status;
    for (const Deadline deadline(timeout); deadline.left() != 0;) {
        // At the holding limit the library gives up by itself, but not within a slice.
        const int64_t wait = !runs_signal_handlers() ? deadline.left()
                                                     : deadline.left_up_to(status == timed_out ? slice : beyond_held_limit_wait);
        status = without_gil([&] { return call(wait); });
        if (status != timed_out) break;
        run_signal_handlers();
        status = call(0);
        if (status != timed_out && status != SP_HELD_LIMIT) break;
    }
    return status;
}

// Runs a borrow through wait_in_slices. Only an attempt that nothing follows counts as a refused loan,
// so none does if the caller is retrying too.
template <class Call>
sp_status run_borrow(Seconds timeout, bool retrying, Call call) {
    const sp_status status = wait_in_slices(timeout, SP_EXHAUSTED, [&](int64_t wait) {
        sp.set_retrying(true);
        const sp_status attempt = call(wait);
        sp.set_retrying(false);
        return attempt;
    });
    return status == SP_EXHAUSTED && !retrying ? call(0) : status;
}

// Runs call(options, timeout, &reached) and returns reached. A publish cannot wait
// in slices: giving up uses up its loan, and may cost a subscriber the sample. It is
// interruptible instead, and after a signal it is tried again if it is repeatable and reached nobody.
// A call that copies many bytes releases the GIL even if it does not sleep.
template <class Call>
int run_publish(sp_options options, const Deadline &deadline, bool repeatable, Call call, size_t copied = 0) {
    constexpr size_t long_copy = 64 << 10;
    options.interruptible = runs_signal_handlers();
    int reached = 0;
    for (;;) {
        const auto attempt = [&](const sp_options *with) { return call(with, deadline.left(), &reached); };
        const sp_status status = copied < long_copy ? without_gil_if_asleep(options, attempt)
                                                    : without_gil([&] { return attempt(&options); });
        if (status != SP_INTERRUPTED) {
            check(status);
            return reached;
        }
        run_signal_handlers();
        if (!repeatable || reached > 0) {
            raise_error("from_status", static_cast<int>(status),
                        nb::str("a signal interrupted the publish, which had reached {} subscribers").format(reached));
        }
    }
}
