// Waits that release the GIL and let Python's signal handlers run.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>

#include "library.h"

using Seconds = std::optional<double>;

class Deadline {
public:
    explicit Deadline(Seconds timeout) {
        if (timeout && std::isnan(*timeout)) throw nb::value_error("the timeout is not a number");
        if (timeout && *timeout < 1e9) at = *timeout <= 0 ? 0 : now() + static_cast<int64_t>(*timeout * 1e9);
    }
    int64_t left() const { return at <= 0 ? at : std::max<int64_t>(0, at - now()); }
    int64_t left_up_to(int64_t most) const { return at < 0 ? most : std::min(most, left()); }

private:
    static int64_t now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }
    int64_t at = SP_FOREVER;
};

inline void take_gil(PyThreadState *state) {
    parking_at_exit([&] { PyEval_RestoreThread(state); });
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

inline bool runs_signal_handlers() {
    thread_local const bool is_main = gettid() == getpid();
    return is_main;
}

inline void run_signal_handlers() {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// Repeats call(timeout), which loses nothing by giving up, while it returns not_yet.
template <class Call>
sp_status patiently(Seconds timeout, sp_status not_yet, Call call) {
    constexpr int64_t slice = SP_MILLISECONDS(100), beyond_held_limit_wait = SP_MILLISECONDS(2000);
    sp_status status = call(0);
    if (status != not_yet && status != SP_HELD_LIMIT) return status;
    for (const Deadline deadline(timeout); deadline.left() != 0;) {
        // At the holding limit the library gives up by itself, but not within a slice.
        const int64_t wait = !runs_signal_handlers() ? deadline.left()
                                                     : deadline.left_up_to(status == not_yet ? slice : beyond_held_limit_wait);
        if ((status = without_gil([&] { return call(wait); })) != not_yet) break;
        run_signal_handlers();
        if ((status = call(0)) != not_yet && status != SP_HELD_LIMIT) break;
    }
    return status;
}

// patiently for a borrow. Only an attempt that nothing follows counts as a refused loan.
template <class Call>
sp_status borrowing(Seconds timeout, bool retrying, Call call) {
    const sp_status status = patiently(timeout, SP_EXHAUSTED, [&](int64_t wait) {
        sp.set_retrying(true);
        const sp_status attempt = call(wait);
        sp.set_retrying(false);
        return attempt;
    });
    return status == SP_EXHAUSTED && !retrying ? call(0) : status;
}

// Runs call(options, timeout, &reached) and returns reached. A publish cannot wait
// in slices: giving up uses up its loan, and may cost a subscriber the sample.
template <class Call>
int publishing(sp_options options, const Deadline &deadline, bool repeatable, Call call, size_t copied = 0) {
    constexpr size_t long_copy = 64 << 10;
    options.interruptible = runs_signal_handlers();
    for (int reached = 0;;) {
        const auto attempt = [&](const sp_options *with) { return call(with, deadline.left(), &reached); };
        const sp_status status = copied < long_copy ? without_gil_if_asleep(options, attempt) : without_gil([&] { return attempt(&options); });
        if (status != SP_INTERRUPTED) return check(status), reached;
        run_signal_handlers();
        if (!repeatable || reached > 0) {
            raise_made_by("from_status", static_cast<int>(status),
                          nb::str("a signal interrupted the publish, which had reached {} subscribers").format(reached));
        }
    }
}
