#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <new>

#include "base/types.hpp"

namespace fastsgd {

// Uninitialized storage, aligned for vector loads. Large buffers request huge pages: faulting in small pages
// takes longer than a pass over the data.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) { resize(size); }

  // The contents are lost when the buffer grows.
  void resize(Index size) {
    if (size > capacity_) {
      constexpr Index kHugePageBytes = 2 << 20;
      const Index byte_count = size * Index{sizeof(T)};
      const Index alignment = byte_count >= kHugePageBytes ? kHugePageBytes : 64;
      data_.reset(static_cast<T*>(std::aligned_alloc(alignment, round_up(byte_count, alignment))));
      capacity_ = data_ ? size : 0;
      if (!data_) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
      if (alignment == kHugePageBytes) madvise(data_.get(), round_up(byte_count, alignment), MADV_HUGEPAGE);
#endif
      // The OS caches freed pages per CPU, and in a virtual machine other pages can take fifty times as long
      // to fault in. So the thread that will free a buffer of up to 32 huge pages also faults it in.
      for (Index offset = 0;
           alignment == kHugePageBytes && byte_count <= 32 * kHugePageBytes && offset < byte_count;
           offset += kHugePageBytes)
        reinterpret_cast<volatile char*>(data_.get())[offset] = 0;
    }
    size_ = size;
  }
  void assign_zeros(Index size) {
    resize(size);
    std::fill_n(data(), size, T{});
  }

  Index size() const { return size_; }
  T* data() { return data_.get(); }
  const T* data() const { return data_.get(); }
  T& operator[](Index i) { return data()[i]; }
  const T& operator[](Index i) const { return data()[i]; }
  auto array() { return Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>(data(), size_); }
  auto array() const { return Eigen::Map<const Eigen::Array<T, Eigen::Dynamic, 1>>(data(), size_); }

 private:
  struct Deleter {
    void operator()(T* pointer) const { std::free(pointer); }
  };
  std::unique_ptr<T, Deleter> data_;
  Index size_ = 0;
  Index capacity_ = 0;
};

}  // namespace fastsgd
