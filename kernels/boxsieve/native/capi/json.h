// A value in a saved program's text. Asking it for what it does not hold is refused, by its path.
//
// Only json.cpp includes the parser, which is slow to compile.
#pragma once
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

class Json {
 public:
  static Json parse(std::string_view text);

  // An object's members are taken out one by one, so that `finish` can refuse any that nothing knew.
  Json take(const char* key);
  std::optional<Json> take_if_any(const char* key);
  void finish() const;

  std::vector<Json> items(std::size_t least, std::size_t most) const;
  bool is_text() const;
  std::string text() const;  // Short and printable, so that a message may quote it.
  int choice(std::span<const char* const> names) const;
  bool flag() const;
  long long integer(long long least, long long most) const;
  double number() const;  // Also "nan", "inf" and "-inf".

  [[noreturn]] void must_be(const std::string& rule) const;

 private:
  Json(std::shared_ptr<nlohmann::json> value, std::string path)
      : value_(std::move(value)), path_(std::move(path)) {}

  std::shared_ptr<nlohmann::json> value_;
  std::string path_;
};
