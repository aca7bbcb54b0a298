// Workspace that is not cleared, so that pages which a call never reaches cost nothing.
#pragma once
#include <cstddef>
#include <new>

// Short ones lie on the stack: a call with a hundred boxes has no time for an allocator.
template <class T>
class Buffer {
 public:
  explicit Buffer(std::size_t count)
      : items_(static_cast<T*>(count * sizeof(T) <= kLocalBytes ? local_ : operator new(count * sizeof(T)))) {
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (static_cast<void*>(items_) != local_) operator delete(items_);
  }

  T* data() { return items_; }
  T& operator[](std::size_t index) { return items_[index]; }
  const T& operator[](std::size_t index) const { return items_[index]; }

 private:
#ifdef __SANITIZE_ADDRESS__  // It sees the ends of an allocation, but not those of a member.
  static constexpr std::size_t kLocalBytes = 1;
#else
  static constexpr std::size_t kLocalBytes = 4096;
#endif
  static_assert(alignof(T) <= __STDCPP_DEFAULT_NEW_ALIGNMENT__);
  T* items_;
  alignas(__STDCPP_DEFAULT_NEW_ALIGNMENT__) char local_[kLocalBytes];
};
