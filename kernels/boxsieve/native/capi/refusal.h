// A program or a tensor that cannot be used. The C interface and the operator report its message.
#pragma once
#include <stdexcept>
#include <string>

[[noreturn]] inline void refuse(const std::string& message) { throw std::invalid_argument(message); }

inline const char* message_of(const std::exception& error) {
  const bool lacks_memory = dynamic_cast<const std::bad_alloc*>(&error);
  return lacks_memory ? "there is not enough memory; pass less input at a time" : error.what();
}
