// Lets a long call be stopped. Loops report their work, and now and then the call's host is asked.
#pragma once
#include <functional>

#include "../common/portable.h"

struct Stopped {};

class Watch {
 public:
  explicit Watch(std::function<bool()> should_stop) : should_stop_(std::move(should_stop)) {}

  // A unit is a step of up to about 100 ns.
  void spend(i64 units) {
    if ((budget_ -= units) < 0) [[unlikely]]
      check();
  }

  [[gnu::noinline]] void check() {
    budget_ = kUnitsPerCheck;
    if (should_stop_()) throw Stopped();
  }

 private:
  static constexpr i64 kUnitsPerCheck = 50'000;
  std::function<bool()> should_stop_;
  i64 budget_ = kUnitsPerCheck;
};
