// Soft-NMS: picks the best candidate, decays its rivals' scores, and repeats. CUDA twin: soft.cu.
#pragma once
#include "../common/soft.h"
#include "greedy.h"

template <class Shape>
Survivors suppress_softly(const Job& job, int image, std::span<u64> keys, Watch& watch) {
  struct Live {
    Shape shape;
    u64 key;
    int class_count;
  };
  int live_count = job.max_per_class ? std::min(int(keys.size()), job.max_candidates) : 0;
  Ranking(keys.data(), int(keys.size()), watch).rank_until(live_count);
  Buffer<Live> live(live_count);
  for (int i = 0; i < live_count; ++i)
    live[i] = {decode_shape<Shape>(job, image, keys[i]), keys[i], 0}, watch.spend(1);

  int kept_count = 0;
  for (int best = 0; live_count && kept_count < job.max_detections;) {
    const Shape picked = live[best].shape;
    keys[kept_count++] = live[best].key;
    live[best] = live[--live_count];
    u64 best_key = kNoKey;
    for (int i = 0; i < live_count;) {
      Live& candidate = live[i];
      candidate.key = key_after(job, picked, candidate.shape, candidate.key, candidate.class_count);
      watch.spend(1);
      if (candidate.key == kNoKey) {
        candidate = live[--live_count];
        continue;
      }
      if (candidate.key < best_key) best = i, best_key = candidate.key;
      ++i;
    }
  }
  return {kept_count, live_count > 0};
}
