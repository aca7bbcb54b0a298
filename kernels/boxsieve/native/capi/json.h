// A value in a saved program's text. Asking it for what it does not hold is refused, by its path.
#pragma once
#include <climits>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>

#include "refusal.h"

class Json {
 public:
  static Json parse(std::string_view text) {
    if (text.size() > kMostBytes)
      refuse("a saved program has at most 4 MiB of text, got " + std::to_string(text.size()) + " bytes");
    try {
      return {std::make_shared<nlohmann::json>(nlohmann::json::parse(text)), "program"};
    } catch (const nlohmann::json::parse_error& error) {
      refuse("the saved program is not valid JSON at byte " + std::to_string(error.byte) + "; save it again");
    } catch (const nlohmann::json::out_of_range&) {
      refuse("the saved program has a number that is too large; save it again");
    }
  }

  // An object's members are popped one by one, so that `finish` can refuse any that nothing knew.
  std::optional<Json> pop_if_any(const char* key) {
    if (!value_->is_object()) must_be("an object");
    const auto member = value_->find(key);
    if (member == value_->end()) return {};
    Json popped(std::make_shared<nlohmann::json>(std::move(*member)), path_ + "." + key);
    value_->erase(member);
    return popped;
  }

  Json pop(const char* key) {
    if (const std::optional<Json> member = pop_if_any(key)) return *member;
    refuse("the saved " + path_ + " lacks \"" + key + "\"; save it again");
  }

  void finish() const {
    if (!value_->empty())
      refuse("the saved " + path_ + " has the unknown field " + shown(value_->begin().key()) +
             "; if a later boxsieve saved it, use that release's library");
  }

  std::vector<Json> items(std::size_t least, std::size_t most) const {
    if (!value_->is_array() || value_->size() < least || value_->size() > most)
      must_be("a list of " + std::to_string(least) + (most > least ? " to " + std::to_string(most) : ""));
    std::vector<Json> items;
    for (nlohmann::json& item : *value_)
      items.push_back({{value_, &item}, path_ + "[" + std::to_string(items.size()) + "]"});
    return items;
  }

  bool is_text() const { return value_->is_string(); }

  // Short and printable, so that a message may quote it.
  std::string text() const {
    if (!is_text()) must_be("text");
    std::string text = value_->get<std::string>().substr(0, kLongestText);
    for (char& each : text)
      if (each < ' ' || each > '~') each = '?';
    return text;
  }

  int choice(std::span<const char* const> names) const {
    std::string listed;
    for (std::size_t at = 0; at < names.size(); ++at) {
      if (*value_ == names[at]) return int(at);
      listed += (listed.empty() ? "" : ", ") + std::string(names[at]);
    }
    must_be("one of " + listed);
  }

  bool flag() const {
    if (!value_->is_boolean()) must_be("true or false");
    return value_->get<bool>();
  }

  long long integer(long long least, long long most) const {
    const bool is_huge = value_->is_number_unsigned() && value_->get<unsigned long long>() > LLONG_MAX;
    if (value_->is_number_integer() && !is_huge)
      if (const long long value = value_->get<long long>(); least <= value && value <= most) return value;
    must_be("a whole number from " + std::to_string(least) + " to " + std::to_string(most));
  }

  double number() const {
    if (value_->is_number()) return value_->get<double>();
    if (*value_ == "nan") return NAN;
    if (*value_ == "inf") return INFINITY;
    if (*value_ == "-inf") return -INFINITY;
    must_be("a number");
  }

  [[noreturn]] void must_be(const std::string& rule) const {
    refuse("the saved " + path_ + " must be " + rule + ", got " + shown(*value_) + "; save it again");
  }

 private:
  static constexpr std::size_t kMostBytes = 4 << 20, kLongestText = 1000;

  Json(std::shared_ptr<nlohmann::json> value, std::string path)
      : value_(std::move(value)), path_(std::move(path)) {}

  // The file's own text stays short, and plain ASCII.
  static std::string shown(const nlohmann::json& value) {
    if (value.is_array()) return "a list of " + std::to_string(value.size());
    if (value.is_object()) return "an object";
    return value.dump(-1, ' ', true).substr(0, 60);
  }

  std::shared_ptr<nlohmann::json> value_;
  std::string path_;
};
