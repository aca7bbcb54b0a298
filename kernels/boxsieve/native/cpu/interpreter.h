// Runs a call without the GIL, until it is told to stop.
#pragma once
#include <atomic>
#include <chrono>
#include <future>
#include <thread>
#include <vector>

#include "arrays.h"
#include "watch.h"

// A call is stopped by its flag or, if it has none, by a signal whose handler raises, as Ctrl-C's does.
class Call {
 public:
  explicit Call(nb::handle flag)
      : flag_(flag.is_none() ? nullptr : reinterpret_cast<int*>(address_of(flag))) {}

  // Runs work(item, watch) for each item without the GIL, on up to `thread_count` threads. The others last
  // only as long as the call, so a forked child lacks none.
  template <class Work>
  void for_each(int item_count, int thread_count, Work work) {
    std::atomic<i64> next = 0;
    const auto take_items = [&](Watch& watch) {
      for (i64 item; (item = next++) < item_count; watch.spend(1)) work(int(item), watch);
    };
    const auto help = [&] {
      Watch watch([this] { return is_stopped(); });
      try {
        take_items(watch);
      } catch (const Stopped&) {
      }
    };

    std::exception_ptr failure;
    std::vector<std::future<void>> helpers;
    state_ = PyEval_SaveThread();
    try {
      Watch watch([this] { return is_stopped() || is_interrupted(); });
      // Deferred if no thread can be had.
      while (int(helpers.size()) + 1 < thread_count) helpers.push_back(std::async(help));
      take_items(watch);
      for (auto& helper : helpers) {
        while (helper.wait_for(kSignalInterval) == std::future_status::timeout) watch.check();
        helper.get();
      }
      if (is_stopped()) throw Stopped();
    } catch (...) {
      abandoned_ = true, failure = std::current_exception();
    }
    helpers.clear();
    take_gil();
    if (!failure) return;
    if (PyErr_Occurred()) throw nb::python_error();
    std::rethrow_exception(failure);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr auto kSignalInterval = std::chrono::milliseconds(40);

  bool is_stopped() const { return abandoned_ || (flag_ && __atomic_load_n(flag_, __ATOMIC_RELAXED)); }

  bool is_interrupted() {
    if (flag_) return false;
    const Clock::time_point now = Clock::now();
    if (last_look_ == Clock::time_point()) last_look_ = now;
    if (now - last_look_ < kSignalInterval) return false;
    last_look_ = now;
    take_gil();
    const bool raised = PyErr_CheckSignals();
    state_ = PyEval_SaveThread();
    return raised;
  }

  // Python ends a daemon thread that wants the GIL during exit by unwinding it, which would abort the
  // process.
  void take_gil() {
    struct SleepIfUnwound {
      bool returned = false;
      ~SleepIfUnwound() {
        while (!returned) std::this_thread::sleep_for(std::chrono::hours(1));
      }
    } guard;
    PyEval_RestoreThread(state_);
    guard.returned = true;
  }

  const int* const flag_;
  std::atomic<bool> abandoned_ = false;
  PyThreadState* state_ = nullptr;
  Clock::time_point last_look_;
};
