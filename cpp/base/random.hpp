// SplitMix64 (Steele, Lea and Flood 2014). A stream supports random access, so the values depend neither on
// the division of work among threads nor on the standard library.
#pragma once

#include "base/types.hpp"

namespace fastsgd {

constexpr std::uint64_t random_bits(std::uint64_t seed, std::uint64_t position) {
  std::uint64_t z = seed + (position + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

// Uniform on [0, 1).
constexpr double random_uniform(std::uint64_t seed, std::uint64_t position) {
  return static_cast<double>(static_cast<std::int64_t>(random_bits(seed, position) >> 11)) * 0x1p-53;
}

class Random {
 public:
  explicit Random(std::uint64_t seed) : seed_(random_bits(seed, 0)) {}
  std::uint64_t next_bits() { return random_bits(seed_, position_++); }
  double next_uniform() { return random_uniform(seed_, position_++); }
  // Uniform on [0, bound).
  Index next_index(Index bound) {
    return static_cast<Index>(static_cast<__uint128_t>(next_bits()) * static_cast<std::uint64_t>(bound) >>
                              64);
  }

  // Moves `count` random items, in random order, to the front (Fisher and Yates).
  template <class T>
  void shuffle_front(std::span<T> items, Index count) {
    constexpr Index kPrefetchCount = 128;  // items whose cache misses overlap
    T* swap_targets[kPrefetchCount];
    for (Index first = 0; first < count; first += kPrefetchCount) {
      const Index last = std::min(count, first + kPrefetchCount);
      for (Index i = first; i < last; ++i)
        __builtin_prefetch(swap_targets[i - first] = &items[i + next_index(std::ssize(items) - i)]);
      for (Index i = first; i < last; ++i) std::swap(items[i], *swap_targets[i - first]);
    }
  }

 private:
  std::uint64_t seed_;
  std::uint64_t position_ = 0;
};

}  // namespace fastsgd
