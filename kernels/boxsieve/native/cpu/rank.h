// Rank: sorts keys from the front, only as far as suppression asks. CUDA twin: rank.cuh.
//
// A run of keys is dealt into buckets by its leading bits, and only the first bucket is refined further. The
// ends of the runs still unsorted wait on a stack, nearest on top.
#pragma once
#include <algorithm>
#include <bit>

#include "buffer.h"
#include "watch.h"

class Ranking {
 public:
  Ranking(u64* keys, int count, Watch& watch)
      : keys_(keys), spare_(count), run_ends_(count + 1), watch_(watch) {
    run_ends_[0] = count;
  }

  // Puts the best `end` keys at the front, in rank order.
  [[gnu::noinline]] void rank_until(int end) {
    while (ranked_ < end) {
      while (run_ends_[top_] - ranked_ > kShortRun) deal();
      const int first = ranked_, last = ranked_ = run_ends_[top_--];
      for (int i = first + 1; i < last; ++i) {
        const u64 key = keys_[i];
        int place = i;
        for (; place > first && keys_[place - 1] > key; --place) keys_[place] = keys_[place - 1];
        keys_[place] = key;
      }
    }
  }

 private:
  static constexpr int kShortRun =
      32;  // Sorted by insertion, which is quick as dealing left them near order.
  static constexpr int kMostBucketBits = 12;

  // Replaces the run on top of the stack by shorter ones.
  void deal() {
    u64 *const keys = keys_ + ranked_, *const spare = spare_.data();
    const int count = run_ends_[top_] - ranked_;
    u64 low = keys[0], high = low;
    for (int i = 0; i < count; ++i) {
      spare[i] = keys[i];
      low = std::min(low, keys[i]), high = std::max(high, keys[i]);
    }
    const int bucket_bits = std::min<int>(std::bit_width(u32(count)), kMostBucketBits);
    const int shift = std::max(int(std::bit_width(high - low)) - bucket_bits, 0);
    const int bucket_count = int((high - low) >> shift) + 1;
    int buckets[1 << kMostBucketBits];
    std::fill_n(buckets, bucket_count, 0);
    for (int i = 0; i < count; ++i) ++buckets[(spare[i] - low) >> shift];
    watch_.spend(count);

    int top = top_;
    for (int bucket = bucket_count - 1, run_end = count, bucket_end = count; bucket >= 0; --bucket) {
      const int size = buckets[bucket];
      if (run_end - bucket_end + size > kShortRun && size && bucket_end < run_end)
        run_ends_[++top] = ranked_ + (run_end = bucket_end);
      buckets[bucket] = bucket_end -= size;
    }
    top_ = top;
    for (int i = 0; i < count; ++i) keys[buckets[(spare[i] - low) >> shift]++] = spare[i];
  }

  u64* const keys_;
  Buffer<u64> spare_;
  Buffer<int> run_ends_;
  Watch& watch_;
  int top_ = 0, ranked_ = 0;
};
