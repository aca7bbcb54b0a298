// Protobuf's wire format, as far as a frame's large fields need it.
#pragma once
#include <optional>
#include <string>
#include <string_view>

#include "../common/portable.h"

enum WireType { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

inline void append_varint(std::string& bytes, u64 value) {
  for (; value > 0x7f; value >>= 7) bytes += char(value | 0x80);
  bytes += char(value);
}

// What comes before a field of `size` bytes.
inline void append_prefix(std::string& bytes, int number, u64 size) {
  append_varint(bytes, number << 3 | DELIMITED), append_varint(bytes, size);
}

inline std::optional<u64> take_varint(std::string_view& bytes) {
  u64 value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const u8 byte = bytes.front();
    bytes.remove_prefix(1);
    value |= u64(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  return {};
}

struct WireField {
  u64 number;
  bool is_delimited;
  std::string_view whole, contents;

  bool holds_bytes(int wanted) const { return wanted && number == u64(wanted) && is_delimited; }
};

// Nothing if the bytes do not begin with a whole field. They may be anyone's.
inline std::optional<WireField> take_field(std::string_view& bytes) {
  const char* const start = bytes.data();
  const std::optional<u64> tag = take_varint(bytes);
  if (!tag) return {};
  std::optional<u64> size;
  if (auto rest = bytes; *tag % 8 == VARINT && take_varint(rest)) size = bytes.size() - rest.size();
  if (*tag % 8 == FIXED64) size = 8;
  if (*tag % 8 == DELIMITED) size = take_varint(bytes);
  if (*tag % 8 == FIXED32) size = 4;
  if (!size || *size > bytes.size()) return {};
  const std::string_view contents = bytes.substr(0, *size);
  bytes.remove_prefix(*size);
  return WireField{*tag / 8, *tag % 8 == DELIMITED, {start, bytes.data()}, contents};
}
