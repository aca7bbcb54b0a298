// Reads a saved program, and refuses whatever the kernels could not safely be given. What depends on the real
// shapes is left to binding.h.
#include "program.h"

#include <algorithm>

#include "json.h"
#include "tensor.h"

namespace {

constexpr int kVersion = 1;
constexpr std::size_t kMostInputs = 64, kMostListed = kNoLimit;

// In the order of each enumeration. Those that only an operator or a merge uses cannot be saved.
constexpr const char* kActivations[] = {"none", "sigmoid", "softmax"};
constexpr const char* kScoreKinds[] = {"any", "probabilities", "logits"};
constexpr const char* kBoxFormats[] = {"xyxy", "cxcywh", "xywh", "cxcywhr"};
constexpr const char* kCodings[] = {"sides", "size", "log_size", "yolov5"};
constexpr const char* kMethods[] = {"greedy", "none", "soft_gaussian", "soft_linear", "blend"};
constexpr const char* kOverlaps[] = {"iou", "ios", "diou", "probiou"};
constexpr const char* kFreeSizes[] = {"images", "rows"};
constexpr const char* kResizes[] = {"letterbox", "top_left", "stretch"};

// The rules that are saved as they are. Twin: planning/saved.py.
constexpr std::pair<const char*, int Job::*> kFlags[] = {
    {"has_background", &Job::has_background},
    {"multi_label", &Job::multi_label},
    {"trust_objectness", &Job::trust_objectness},
    {"takes_root", &Job::takes_root},
    {"drops_outside_photo", &Job::drops_outside_photo},
    {"y_first", &Job::y_first},
    {"keypoints_in_box", &Job::keypoints_in_box},
    {"visibility_is_logit", &Job::visibility_is_logit},
    {"anchors_first", &Job::anchors_first},
    {"class_agnostic", &Job::class_agnostic},
};
constexpr std::pair<const char*, int Job::*> kCounts[] = {
    {"keypoint_count", &Job::keypoint_count},
    {"max_detections", &Job::max_detections},
    {"max_per_class", &Job::max_per_class},
    {"max_candidates", &Job::max_candidates},
};
constexpr std::pair<const char*, float Job::*> kNumbers[] = {
    {"score_threshold", &Job::score_threshold},
    {"screen", &Job::screen},
    {"least_extent", &Job::least_extent},
    {"most_extent", &Job::most_extent},
    {"x_scale", &Job::x_scale},
    {"y_scale", &Job::y_scale},
    {"keypoint_x_scale", &Job::keypoint_x_scale},
    {"keypoint_y_scale", &Job::keypoint_y_scale},
    {"cell_offset", &Job::cell_offset},
    {"keypoint_offset", &Job::keypoint_offset},
    {"keypoint_x_gain", &Job::keypoint_x_gain},
    {"keypoint_y_gain", &Job::keypoint_y_gain},
    {"iou_threshold", &Job::iou_threshold},
    {"decay_rate", &Job::decay_rate},
};

void require(bool holds, const char* rule) {
  if (!holds) refuse(std::string("in a saved program, ") + rule + "; save it again");
}

float number_between(const Json& value, double least, double most, const char* rule) {
  const double number = value.number();
  if (!(least <= number && number <= most)) value.must_be(rule);
  return float(number);
}

std::vector<float> read_numbers(const Json& list, std::size_t least, std::size_t most) {
  std::vector<float> numbers;
  for (const Json& item : list.items(least, most)) numbers.push_back(float(item.number()));
  return numbers;
}

i64 read_size(const Json& value) {
  return value.is_text() ? kAnyImages - value.choice(kFreeSizes) : value.integer(0, kMostElements);
}

void read_rules(Json rules, Job& job) {
  for (const auto& [name, field] : kFlags) job.*field = rules.pop(name).flag();
  for (const auto& [name, field] : kCounts) job.*field = int(rules.pop(name).integer(0, kNoLimit));
  for (const auto& [name, field] : kNumbers) job.*field = float(rules.pop(name).number());
  job.activation = Activation(rules.pop("activation").choice(kActivations));
  job.expected_scores = ScoreKind(rules.pop("expected_scores").choice(kScoreKinds));
  job.box_format = BoxFormat(rules.pop("box_format").choice(kBoxFormats));
  job.coding = Coding(rules.pop("coding").choice(kCodings));
  job.method = Method(rules.pop("method").choice(kMethods));
  job.overlap = Overlap(rules.pop("overlap").choice(kOverlaps));
  job.background = rules.pop("background").integer(0, kNoLimit);
  job.id_limit = rules.pop("id_limit").integer(0, 1ll << 31);
  job.keypoint_dims = int(rules.pop("keypoint_dims").integer(2, 3));
  job.least_iou = number_between(rules.pop("least_iou"), -1, 0.9991, "from -1 to 0.999");
  std::ranges::copy(read_numbers(rules.pop("variances"), 4, 4), job.variances);
  job.images_per_box_set = 1;
  rules.finish();
}

Input read_input(Json saved) {
  Input input;
  input.label = "the input \"" + saved.pop("name").text() + "\"";
  for (const Json& size : saved.pop("shape").items(1, kMostAxes)) input.shape.push_back(read_size(size));
  std::vector<const char*> type_names;
  for (const ElementType& type : kStoredTypes) type_names.push_back(type.name);
  input.storage = Storage(saved.pop("type").choice(type_names));
  if (const auto scale = saved.pop_if_any("scale")) {
    input.scale = number_between(*scale, 0, INFINITY, "at least 0");
    input.zero_point = float(saved.pop("zero_point").integer(-128, 255));
  }
  saved.finish();
  return input;
}

Shape read_start(const Json& saved, std::size_t rank) {
  Shape start;
  for (const Json& index : saved.items(rank, rank)) start.push_back(index.integer(0, kMostElements));
  return start;
}

Source read_source(Json saved, const std::vector<Input>& inputs) {
  Source source;
  source.input = int(saved.pop("input").integer(0, inputs.size() - 1));
  const std::size_t rank = inputs[source.input].shape.size();
  source.start = read_start(saved.pop("start"), rank);
  source.column_count = int(saved.pop("columns").integer(0, kMostElements));
  for (const auto& [name, step] : {std::pair("image", &source.image),
                                   {"row", &source.row},
                                   {"column", &source.column},
                                   {"line", &source.line},
                                   {"anchor", &source.anchor},
                                   {"class", &source.box_class}}) {
    if (const auto given = saved.pop_if_any(name)) {
      const std::vector<Json> pair = given->items(2, 2);
      *step = {int(pair[0].integer(0, rank - 1)), pair[1].integer(-kMostElements, kMostElements)};
    }
  }
  if (const auto angle = saved.pop_if_any("angle_start")) source.angle_start = read_start(*angle, rank);
  saved.finish();
  return source;
}

int column_count(const Sources& sources) { return sources.empty() ? 0 : sources[0].column_count; }

void read_views(Json views, Program& program) {
  Job& job = program.rules;
  const auto read = [&](const char* role, std::size_t count) {
    Sources sources;
    if (const auto listed = views.pop_if_any(role))
      for (const Json& each : listed->items(count, count))
        sources.push_back(read_source(each, program.inputs));
    for (const Source& source : sources) {
      require(source.column_count == column_count(sources), "the maps of a role must have as many columns");
      require(program.inputs[source.input].storage <= Storage::UINT8, "views must be of floats or of bytes");
    }
    return sources;
  };
  const std::size_t map_count = job.has_maps ? job.grid_count : 1;
  program.scores = read("scores", map_count), program.objectness = read("objectness", map_count);
  program.boxes = read("boxes", map_count), program.sizes = read("sizes", map_count);
  program.extras = read("extras", map_count);
  program.ids = read("ids", 1), program.anchors = read("anchors", 1);
  program.row_counts = read("row_counts", 1);
  views.finish();
  job.scores.column_count = column_count(program.scores);
  job.objectness.column_count = column_count(program.objectness);
  job.boxes.column_count = program.sizes.empty() ? column_count(program.boxes) : 4;
  job.extras.column_count = column_count(program.extras);
  job.label_rule = program.ids.empty() ? LabelRule::COLUMN : LabelRule::CLASS_ID;
}

// The kernels read as many columns of each view as its role implies, whatever the view says.
void check_views(const Program& program) {
  const Job& job = program.rules;
  const auto has = [](const Sources& sources, int count) {
    return sources.empty() || column_count(sources) == count;
  };
  require(job.scores.column_count > 0 && !program.boxes.empty(), "there must be scores and boxes");
  require(job.boxes.column_count >= 4, "boxes must have at least 4 columns");
  require(has(program.objectness, 1) && has(program.ids, 1) && has(program.row_counts, 1),
          "objectness, ids and row counts must have 1 column");
  require(has(program.anchors, 4), "anchors must have 4 columns");
  require(program.sizes.empty() || (job.has_maps && has(program.sizes, 2) && has(program.boxes, 2)),
          "sizes must be maps of 2 columns, as must their boxes");
  require((box_size(job) == 5) == program.boxes[0].angle_start.has_value() &&
              !(box_size(job) == 5 && job.has_maps),
          "rotated boxes must have an angle, and no maps");
  require(job.method != Method::BLEND || box_size(job) == 4, "rotated boxes cannot be blended");
  require(i64(job.keypoint_count) * job.keypoint_dims <= job.extras.column_count,
          "keypoints must lie among the extras");
  const std::size_t map_count = program.scores.size() + program.objectness.size() + program.boxes.size() +
                                program.sizes.size() + program.extras.size();
  require(map_count <= kMaxMaps, "there are too many maps");
}

template <class T>
View view_of(const std::vector<T>& table) {
  const char* address = table.empty() ? nullptr : reinterpret_cast<const char*>(table.data());
  return {address, 0, 0, sizeof(T), Storage::FLOAT32, int(table.size()), 1, 0};
}

void read_grids(const Json& saved, Program& program) {
  Job& job = program.rules;
  std::vector<std::vector<float>> anchor_sizes;
  std::size_t longest = 0;
  for (Json each : saved.items(1, kMaxStrides)) {
    CellGrid& grid = job.grids[job.grid_count++];
    const auto count = [&](const char* name) { return each.pop(name).integer(1, kMostElements); };
    const i64 columns = count("columns"), cells = count("lines") * columns, anchors = count("anchors");
    require(cells <= (kMostElements - program.row_count) / anchors, "the grids have too many rows");
    grid.column_count = int(columns), grid.cell_count = int(cells), grid.anchor_count = int(anchors);
    program.row_count += grid.row_count();
    grid.x_step = float(each.pop("x_step").number()), grid.y_step = float(each.pop("y_step").number());
    grid.unit = float(each.pop("unit").number());
    if (const auto sizes = each.pop_if_any("anchor_sizes")) {
      anchor_sizes.push_back(read_numbers(*sizes, 2 * anchors, 2 * anchors));
      longest = std::max(longest, anchor_sizes.back().size());
    }
    each.finish();
  }
  require(anchor_sizes.empty() || int(anchor_sizes.size()) == job.grid_count,
          "every grid must have anchor sizes, or none");
  for (std::vector<float>& sizes : anchor_sizes) {
    sizes.resize(longest);
    program.anchor_sizes.insert(program.anchor_sizes.end(), sizes.begin(), sizes.end());
  }
  job.anchor_sizes = view_of(program.anchor_sizes);
  job.anchor_sizes.image_stride = 4 * longest, job.anchor_sizes.row_stride = 8;
}

void read_tables(Json tables, Program& program) {
  if (const auto list = tables.pop_if_any("score_thresholds"))
    program.score_thresholds = read_numbers(*list, 1, kMostListed);
  if (const auto list = tables.pop_if_any("iou_thresholds"))
    program.iou_thresholds = read_numbers(*list, 1, kMostListed);
  if (const auto list = tables.pop_if_any("wanted_classes"))
    for (const Json& label : list->items(1, kMostListed))
      program.wanted_classes.push_back(int(label.integer(-1, kNoLimit)));
  tables.finish();
  require(std::ranges::is_sorted(program.wanted_classes), "the wanted classes must ascend");
  program.rules.score_thresholds = view_of(program.score_thresholds);
  program.rules.iou_thresholds = view_of(program.iou_thresholds);
  program.rules.wanted_classes = view_of(program.wanted_classes);
}

PhotoRule read_photos(Json saved, const std::vector<Input>& inputs) {
  const std::vector<Json> size = saved.pop("input_size").items(2, 2);
  const PhotoRule rule = {int(saved.pop("input").integer(0, inputs.size() - 1)),
                          Resize(saved.pop("resize").choice(kResizes)), double(size[0].integer(1, 1 << 24)),
                          double(size[1].integer(1, 1 << 24))};
  saved.finish();
  require(inputs[rule.input].storage == Storage::INT32, "the photos' sizes must be int32");
  return rule;
}

}  // namespace

Program::Program(std::string_view text) {
  Json saved = Json::parse(text);
  if (const i64 version = saved.pop("boxsieve_program").integer(1, kNoLimit); version > kVersion)
    refuse("the saved program has version " + std::to_string(version) + ", but this library reads up to " +
           std::to_string(kVersion) + "; use the library of the boxsieve that saved it");
  for (const Json& each : saved.pop("inputs").items(1, kMostInputs)) inputs.push_back(read_input(each));
  image_count = read_size(saved.pop("images"));
  if (const auto listed = saved.pop_if_any("grids")) {
    read_grids(*listed, *this);
    rules.has_maps = saved.pop("has_maps").flag();
  } else {
    row_count = read_size(saved.pop("rows"));
  }
  if (const auto listed = saved.pop_if_any("allowed_rows"))
    for (const Json& each : listed->items(1, 64))
      allowed_row_counts.push_back(each.integer(0, kMostElements));
  read_rules(saved.pop("rules"), rules);
  read_views(saved.pop("views"), *this);
  check_views(*this);
  read_tables(saved.pop("tables"), *this);
  if (const auto rule = saved.pop_if_any("photos")) photos = read_photos(*rule, inputs);
  require(photos || !rules.drops_outside_photo, "only photos can have an outside");
  for (const Json& each : saved.pop("contradictions").items(0, 64)) contradictions.push_back(each.text());
  saved.finish();
}
