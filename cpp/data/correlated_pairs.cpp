// MinHash (Broder 1997): the fraction of hash functions under which two sets have the same minimum estimates
// their Jaccard similarity.
#include "data/correlated_pairs.hpp"

namespace fastsgd {

std::vector<std::pair<Index, Index>> find_correlated_pairs(const PackedColumns& packed,
                                                           std::span<const Index> columns,
                                                           Executor& executor) {
  constexpr int kHashCount = 16, kMinMatchCount = 8;
  using Hashes = Eigen::Array<std::int32_t, kHashCount, 1>;
  using Lanes = simd::VectorOf<std::uint32_t>::type;
  constexpr int kLanes = simd::kBytes / sizeof(std::uint32_t);
  const Index count = std::ssize(columns);
  const Hashes factors =
      Hashes::NullaryExpr([](Index h) { return static_cast<std::int32_t>(random_bits(0, h) | 1); });
  std::vector<Hashes> signatures(count);
  const int task_count = executor.choose_task_count(200.0 * count);
  executor.run(task_count, [&](int task_index) {
    for (Index c = task_index; c < count; c += task_count) {
      if (c / task_count % 256 == 255) executor.check_cancellation();
      for (int h = 0; h < kHashCount; h += kLanes) {
        const Lanes factor = simd::load<Lanes>(&factors[h]);
        Lanes min_hashes = ~Lanes{};
        packed.for_each_entry(packed[columns[c]], [&](Index row, float) {
          min_hashes = simd::min(min_hashes, factor * static_cast<std::uint32_t>(row + 1));
        });
        simd::store(&signatures[c][h], min_hashes);
      }
    }
  });

  // Sorting makes columns that agree on two hashes adjacent.
  std::vector<std::pair<Index, Index>> pairs;
  std::vector<std::pair<std::uint64_t, Index>> order(count);
  for (int h = 0; h < kHashCount; h += 2) {
    for (Index c = 0; c < count; ++c) order[c] = {simd::load<std::uint64_t>(&signatures[c][h]), c};
    std::ranges::sort(order);
    for (Index i = 1; i < count; ++i) {
      const Index a = order[i - 1].second, b = order[i].second;
      if (order[i - 1].first == order[i].first && (signatures[a] == signatures[b]).count() >= kMinMatchCount)
        pairs.emplace_back(a, b);
    }
  }
  std::ranges::sort(pairs);
  pairs.erase(std::unique(pairs.begin(), pairs.end()), pairs.end());
  return pairs;
}

}  // namespace fastsgd
