#pragma once

#include "data/matrix.hpp"

namespace fastsgd {

// The few entries of X that a packed format cannot represent.
class OverflowEntries {
 public:
  struct Entry {
    Index row;
    std::int32_t column;
    double value;
  };

  OverflowEntries() = default;
  // `task_entries` holds each task's entries, sorted by row.
  OverflowEntries(const std::vector<std::vector<Entry>>& task_entries, Index row_count)
      : row_bitmap_(row_count / 64 + 1) {
    for (const auto& entries : task_entries) entries_.insert(entries_.end(), entries.begin(), entries.end());
    for (const Entry& entry : entries_)
      row_bitmap_[entry.row / 64].bits |= std::uint64_t{1} << entry.row % 64;
    for (size_t word = 0, e = 0; word < row_bitmap_.size(); ++word) {
      row_bitmap_[word].first = e;
      while (e < entries_.size() && entries_[e].row / 64 == static_cast<Index>(word)) ++e;
    }
  }

  std::span<const Entry> get_row(Index row) const {
    if (entries_.empty() || !has_entries(row)) return {};
    return get_range(row, row + 1);
  }
  // Collects the entries of `rows`, with row indices relative to the block.
  void gather(const RowIndices& rows, std::vector<Entry>& gathered) const {
    gathered.clear();
    if (entries_.empty()) return;
    if (rows.consecutive) {
      for (const auto [row, j, value] : get_range(rows.index[0], rows.index[0] + rows.count))
        gathered.push_back({row - rows.index[0], j, value});
      return;
    }
    for (Index i = 0; i < rows.count; ++i) {
      for (const auto [row, j, value] : get_row(rows.index[i])) gathered.push_back({i, j, value});
    }
  }

 private:
  bool has_entries(Index row) const { return row_bitmap_[row >> 6].bits >> (row & 63) & 1; }
  std::span<const Entry> get_range(Index begin, Index end) const {
    const auto seek = [&](auto from, Index row) {
      return std::find_if(from, entries_.end(), [=](const Entry& entry) { return entry.row >= row; });
    };
    const auto first = seek(entries_.begin() + row_bitmap_[begin >> 6].first, begin);
    return {first, seek(first, end)};
  }

  struct Word {  // a bitmap of 64 rows, and the index of their first entry
    std::uint64_t bits = 0;
    size_t first = 0;
  };
  std::vector<Entry> entries_;
  std::vector<Word> row_bitmap_;
};

}  // namespace fastsgd
