// Rank: sorts keys from the front, only as far as suppression asks. CUDA twin: rank.cuh.
//
// The keys are dealt into buckets by their leading bits, and a crowded bucket is dealt again when the front
// comes near. Each key then lies close to its place, and insertion finishes the work.
#pragma once
#include <algorithm>
#include <bit>

#include "buffer.h"
#include "watch.h"

class Ranking {
 public:
  Ranking(u64* keys, int count, Watch& watch)
      : keys_(keys), count_(count), spare_(count), crowded_(count / kMostInBucket + 1), watch_(watch) {
    if (count > kMostInBucket) crowded_[crowded_count_++] = {0, count};
  }

  // Puts the best `end` keys at the front, in rank order.
  [[gnu::noinline]] void rank_until(int end) {
    end += std::min(kMostInBucket, count_ - end);
    while (crowded_count_ && crowded_[crowded_count_ - 1].first < end) deal(crowded_[--crowded_count_]);
    for (; inserted_ < std::min(end, kCarried); ++inserted_) insert(inserted_, keys_[inserted_]);
    while (inserted_ < end) insert_until(inserted_ + std::min(end - inserted_, 1 << 16));
  }

 private:
  static constexpr int kMostInBucket = 24, kMostBucketBits = 13, kCarried = 4;

  struct Run {
    int first, count;
  };

  void insert(int place, u64 key) {
    for (; place > 0 && keys_[place - 1] > key; --place) keys_[place] = keys_[place - 1];
    keys_[place] = key;
  }

  // How far a key moves cannot be predicted, so it passes the last few in registers, without a branch.
  void insert_until(int end) {
    u64* const keys = keys_;
    u64 carried[kCarried];
    std::copy_n(keys + inserted_ - kCarried, kCarried, carried);
    for (int i = inserted_; i < end; ++i) {
      u64 key = keys[i], later[kCarried];
#pragma GCC unroll 8
      for (int k = kCarried - 1; k >= 0; --k) {
        const u64 sum = carried[k] + key;  // With std::max as well, the compiler would branch.
        key = std::min(carried[k], key), later[k] = sum - key;
      }
      insert(i - kCarried, key);
#pragma GCC unroll 8
      for (int k = 0; k < kCarried; ++k) carried[k] = later[k];
    }
    std::copy_n(carried, kCarried, keys + end - kCarried);
    watch_.spend(end - inserted_);
    inserted_ = end;
  }

  void deal(const Run run) {
    u64 *const keys = keys_ + run.first, *const spare = spare_.data();
    u64 low = keys[0], high = low;
    for (int i = 0; i < run.count; ++i) {
      spare[i] = keys[i];
      low = std::min(low, keys[i]), high = std::max(high, keys[i]);
    }
    const int bucket_bits = std::min<int>(std::bit_width(u32(run.count)), kMostBucketBits);
    const int shift = std::max(int(std::bit_width(high - low)) - bucket_bits, 0);
    const int bucket_count = int((high - low) >> shift) + 1;
    int buckets[1 << kMostBucketBits];
    std::fill_n(buckets, bucket_count, 0);
#pragma GCC unroll 4
    for (int i = 0; i < run.count; ++i) ++buckets[(spare[i] - low) >> shift];
    watch_.spend(run.count);

#pragma GCC unroll 4
    for (int bucket = bucket_count - 1, first = run.count; bucket >= 0; --bucket) {
      const int size = buckets[bucket];
      buckets[bucket] = first -= size;
      if (size > kMostInBucket) [[unlikely]]
        crowded_[crowded_count_++] = {run.first + first, size};
    }
#pragma GCC unroll 4
    for (int i = 0; i < run.count; ++i) keys[buckets[(spare[i] - low) >> shift]++] = spare[i];
  }

  u64* const keys_;
  const int count_;
  Buffer<u64> spare_;
  Buffer<Run> crowded_;  // A stack of the buckets still to be dealt, nearest on top.
  Watch& watch_;
  int crowded_count_ = 0, inserted_ = 0;
};
