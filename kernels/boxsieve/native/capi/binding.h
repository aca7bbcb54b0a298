// Joins a program to a call's tensors, and proves that no view of the job leaves its tensor.
#pragma once
#include <algorithm>
#include <span>

#include "program.h"
#include "tensor.h"

class Binding {
 public:
  Binding(const Program& program, std::span<const boxsieve_tensor> given) : program_(program) {
    if (given.size() != program.inputs.size()) {
      std::string names;
      for (const Input& input : program.inputs) names += (names.empty() ? "" : ", ") + input.label;
      refuse("the program takes " + names + ", but the number of inputs is " + std::to_string(given.size()));
    }
    for (std::size_t at = 0; at < given.size(); ++at) {
      const Input& input = program.inputs[at];
      tensors_.emplace_back(given[at], input.label);
      storages_.push_back(storage_of(input, given[at]));
      match_shape(input, tensors_.back().shape);
      byte_count_ += tensors_.back().element_count * (given[at].dtype.bits / 8);
    }
  }

  const Tensor& tensor(int input) const { return tensors_[input]; }
  i64 byte_count() const { return byte_count_; }

  void fill_in(Job& job) const {
    set_extent(job);
    const Extent all_rows = {job.image_count, job.row_count};
    const auto bind = [&](View& view, const Sources& sources, Extent extent) {
      if (!sources.empty()) view = bound(sources[0], extent).view;
    };
    bind(job.ids, program_.ids, all_rows);
    bind(job.anchors, program_.anchors, {1, job.row_count});
    bind(job.row_counts, program_.row_counts, {job.image_count, 1});
    if (job.has_maps) return bind_maps(job);
    bind(job.scores, program_.scores, all_rows);
    bind(job.objectness, program_.objectness, all_rows);
    bind(job.extras, program_.extras, all_rows);
    bind_boxes(job, all_rows);
  }

 private:
  // How many of each a view is asked for.
  struct Extent {
    i64 images, rows, lines = 1, anchors = 1, box_classes = 1;
  };

  static Storage storage_of(const Input& input, const boxsieve_tensor& tensor) {
    const bool takes_floats = input.storage <= Storage::FLOAT64;
    for (int at = 0; at < int(std::size(kStoredTypes)); ++at)
      if (kStoredTypes[at].is_of(tensor) &&
          (takes_floats ? Storage(at) <= Storage::FLOAT64 : Storage(at) == input.storage))
        return Storage(at);
    refuse(input.label + " must be " +
           (takes_floats ? "of a float type" : kStoredTypes[int(input.storage)].name) +
           ", as when the program was saved");
  }

  i64 size_of(i64 saved) const { return saved == kAnyImages ? images_ : saved == kAnyRows ? rows_ : saved; }

  // The first input that has a free size settles it.
  void match_shape(const Input& input, const Shape& shape) {
    const auto wanted = [&] {
      Shape sizes = input.shape;
      for (int64_t& size : sizes) size = size_of(size);
      return sizes;
    };
    const Shape before = wanted();
    for (std::size_t axis = 0; axis < std::min(shape.size(), before.size()); ++axis)
      if (before[axis] < 0) (before[axis] == kAnyImages ? images_ : rows_) = shape[axis];
    if (shape != wanted())
      refuse(input.label + " must have the shape " + shown(before, "any") + ", got " + shown(shape) +
             "; save a program for this model and input size");
  }

  // The limits are those of planning/plan.py.
  void set_extent(Job& job) const {
    const i64 images = size_of(program_.image_count), rows = size_of(program_.row_count);
    if (images < 0 || rows < 0) refuse("no input of the saved program has its images or rows; save it again");
    const Shape& allowed = program_.allowed_row_counts;
    if (!allowed.empty() && std::ranges::find(allowed, rows) == allowed.end())
      refuse("the program's input_size makes one of " + shown(allowed) + " rows, but the inputs have " +
             std::to_string(rows) + "; save a program for the input size that the model is run at");
    const i64 score_count = rows * job.scores.column_count, capacity = job.multi_label ? score_count : rows;
    if (score_count > kMostElements || images * std::max(capacity, 1ll) > 1 << 30)
      refuse("a call may have at most 2^30 possible candidates, and an image 2^31 scores; split the batch");
    job.image_count = int(images), job.row_count = int(rows), job.capacity = int(capacity);
    if (job.max_per_class >= capacity) job.max_per_class = kNoLimit;
    if (score_count < 3 && job.expected_scores == ScoreKind::LOGITS) job.expected_scores = ScoreKind::ANY;
    if (program_.photos && tensors_[program_.photos->input].shape != Shape{images, 2})
      refuse("image_sizes must have the shape " + shown({images, 2}));
  }

  i64 stride_of(const Source& source, Step step) const {
    const Tensor& tensor = tensors_[source.input];
    const bool is_taken =
        std::abs(step.length) <= tensor.shape[step.axis];  // `bound` refuses a longer one, if used.
    return is_taken * step.length * tensor.strides[step.axis] *
           kStoredTypes[int(storages_[source.input])].bits / 8;
  }

  // Along each axis, the least and the greatest index must lie in the tensor. A view is also no larger than
  // its tensor, so that a small input cannot be made into long work.
  Map bound(const Source& source, const Extent& extent) const {
    const Input& input = program_.inputs[source.input];
    const Tensor& tensor = tensors_[source.input];
    const std::pair<Step, i64> runs[] = {{source.image, extent.images},
                                         {source.row, extent.rows},
                                         {source.line, extent.lines},
                                         {source.anchor, extent.anchors},
                                         {source.box_class, extent.box_classes},
                                         {source.column, source.column_count}};
    Map map = {{tensor.address, 0, 0, 0, storages_[source.input], source.column_count, input.scale,
                input.zero_point},
               0,
               0};
    double element_count = 1;
    for (const auto& [step, count] : runs) element_count *= double(count);
    if (element_count == 0) return map;

    bool fits = element_count <= double(tensor.element_count);
    Shape least = source.start, most = source.start;
    for (const auto& [step, count] : runs) {
      int64_t& end = (step.length < 0 ? least : most)[step.axis];
      end = std::clamp<i64>(end + step.length * (count - 1), -1, kMostElements);
    }
    for (std::size_t axis = 0; axis < most.size(); ++axis)
      fits &= least[axis] >= 0 && most[axis] < tensor.shape[axis];
    if (!fits)
      refuse("the saved program reads more of " + input.label + " than its shape " + shown(tensor.shape) +
             " holds; save it again");

    for (std::size_t axis = 0; axis < most.size(); ++axis)
      map.view.address += stride_of(source, {int(axis), source.start[axis]});
    map.view.image_stride = stride_of(source, source.image);
    map.view.row_stride = stride_of(source, source.row);
    map.view.column_stride = stride_of(source, source.column);
    map.line_stride = stride_of(source, source.line);
    map.anchor_stride = stride_of(source, source.anchor);
    return map;
  }

  void bind_boxes(Job& job, Extent extent) const {
    const Source& boxes = program_.boxes[0];
    extent.box_classes = boxes.box_class.length ? job.scores.column_count : 1;
    job.boxes = bound(boxes, extent).view;
    job.box_class_stride = stride_of(boxes, boxes.box_class);
    if (!boxes.angle_start) return;
    Source angles = boxes;
    angles.start = *boxes.angle_start, angles.column_count = 1;
    job.angle_offset = bound(angles, extent).view.address - job.boxes.address;
  }

  void bind_maps(Job& job) const {
    int next = 0;
    const auto bind = [&](const Sources& sources) {
      const int first = next;
      for (std::size_t at = 0; at < sources.size(); ++at) {
        const CellGrid& grid = job.grids[at];
        const Extent cells = {job.image_count, grid.column_count, grid.cell_count / grid.column_count,
                              grid.anchor_count};
        job.maps[next++] = bound(sources[at], cells);
      }
      return first;
    };
    job.scores_maps = bind(program_.scores);
    job.objectness_maps = bind(program_.objectness);
    job.extras_maps = bind(program_.extras);
    job.boxes_maps = bind(program_.boxes);
    job.sizes_maps = program_.sizes.empty() ? job.boxes_maps : bind(program_.sizes);
    // With maps, the job's own views tell only what is present and how many columns it has.
    job.scores.address = job.boxes.address = job.maps[0].view.address;
    if (!program_.objectness.empty()) job.objectness.address = job.scores.address;
  }

  const Program& program_;
  std::vector<Tensor> tensors_;
  std::vector<Storage> storages_;
  i64 images_ = kAnyImages, rows_ = kAnyRows, byte_count_ = 0;
};
