#include "data/packed_columns.hpp"

namespace fastsgd {
namespace {

constexpr Index kMaxBandRows = 60000;
constexpr size_t kMaxBufferedEntries = 1 << 18;

}  // namespace

// The columns that one call of add() packs.
struct PackedColumns::PackRequest {
  std::vector<Index> columns;
  std::vector<double> inverse_scale;
  std::vector<std::uint64_t> column_mask;  // a bit for each column of X, so that it stays in cache
  Index first_slot;
};

PackedColumns::PackedColumns(Dataset& data)
    : data_(data),
      band_count_(round_up(
          (data.rows() + kMaxBandRows - 1) / kMaxBandRows,
          std::min<Index>(data.choose_task_count(Batch::all(data.rows()), 1), 1 + data.rows() / 64))),
      slots_(data.columns(), -1) {}

void PackedColumns::add(std::vector<Index> requested_columns) {
  std::erase_if(requested_columns, [&](Index j) { return contains(j); });
  std::ranges::sort(requested_columns);
  requested_columns.erase(std::unique(requested_columns.begin(), requested_columns.end()),
                          requested_columns.end());
  PackRequest request{std::move(requested_columns),
                      {},
                      std::vector<std::uint64_t>(data_.columns() / 64 + 1),
                      std::ssize(columns_)};
  Segment* const segments = segments_.emplace_back(request.columns.size() * band_count_).data();
  const auto mean_square = data_.mean_square();
  for (const Index j : request.columns) {
    request.column_mask[j / 64] |= std::uint64_t{1} << j % 64;
    slots_[j] = static_cast<std::int32_t>(columns_.size());
    columns_.push_back({segments + (slots_[j] - request.first_slot) * band_count_,
                        mean_square[j] > 0 ? std::sqrt(mean_square[j]) : 1, 0});
    request.inverse_scale.push_back(1 / columns_.back().scale);
  }

  const Index first = std::ssize(storage_),
              task_count = std::min<Index>(band_count_, data_.executor().threads());
  storage_.resize(first + band_count_);
  data_.executor().run(task_count, [&](int task_index) {
    for (Index band = task_index; band < band_count_; band += task_count)
      storage_[first + band] = pack_band(request, band, segments);
  });
  for (Column& column : std::span(columns_).subspan(request.first_slot)) {
    for (const Segment& piece : std::span(column.segments, band_count_)) column.size += piece.size;
  }
}

PackedColumns::Storage PackedColumns::pack_band(const PackRequest& request, Index band, Segment* segments) {
  const Matrix& x = data_.matrix();
  const Index count = std::ssize(request.columns), begin = get_band_begin(band);
  const std::unique_ptr<Block> block = x.make_block();
  std::vector<std::int32_t> matches;
  // Calls visit(index in request.columns, row in the band, pointer to the value).
  const auto scan_band = [&](auto&& visit) {
    for_each_row_block(Batch::all(x.rows()), band, band_count_, x.get_block_row_count(1), data_.executor(),
                       [&](Index first, const RowIndices& rows) {
                         block->load(rows);
                         for (Index i = 0; i < rows.count; ++i) {
                           const SparseRow row = block->entries(i);
                           const auto band_row = static_cast<std::uint16_t>(first + i - begin);
                           if (!x.is_sparse()) {
                             for (Index s = 0; s < count; ++s)
                               visit(s, band_row, row.values + request.columns[s]);
                             continue;
                           }
                           matches.resize(std::max<size_t>(matches.size(), row.size + 1));
                           std::int32_t* __restrict end = matches.data();
                           const std::uint64_t* const mask = request.column_mask.data();
                           row.for_each([&](Index e, std::uint32_t j, double) {  // branchless
                             *end = static_cast<std::int32_t>(e);
                             end += mask[j / 64] >> j % 64 & 1;
                           });
                           const std::int32_t* const slots = slots_.data();
                           for (const Index e : std::span(matches.data(), end))
                             visit(slots[row.columns[e]] - request.first_slot, band_row, row.values + e);
                         }
                       });
  };

  // The first pass counts the entries. It also buffers them if they fit, which avoids a second pass.
  struct Entry {
    std::int32_t column_index;
    std::uint16_t row;
    double value;
  };
  Buffer<Entry> buffered(
      std::min<Index>(kMaxBufferedEntries, count * (get_band_begin(band + 1) - begin) + 1));
  std::vector<Index> cursors(count);
  Index total = 0;
  scan_band([&, counts = cursors.data(), capacity = buffered.size()](Index s, std::uint16_t row,
                                                                     const double* value) {
    ++counts[s];
    if (total < capacity) buffered[total] = {static_cast<std::int32_t>(s), row, *value};
    ++total;
  });
  Storage storage{Buffer<std::uint16_t>(total), Buffer<float>(total)};
  for (Index s = 0, next = 0; s < count; ++s) {
    segments[s * band_count_ + band] = {storage.rows.data() + next, storage.values.data() + next, cursors[s]};
    next += std::exchange(cursors[s], next);
  }
  const auto store_entry = [rows = storage.rows.data(), values = storage.values.data(), next = cursors.data(),
                            inverse_scale = request.inverse_scale.data()](Index s, std::uint16_t row,
                                                                          const double* value) {
    const Index index = next[s]++;
    rows[index] = row;
    values[index] = static_cast<float>(
        std::clamp(*value * inverse_scale[s], -1e15, 1e15));  // only zero-weight rows are clamped
  };
  if (total > buffered.size()) {
    scan_band(store_entry);
  } else {
    for (const Entry& entry : std::span(buffered.data(), total))
      store_entry(entry.column_index, entry.row, &entry.value);
  }
  return storage;
}

}  // namespace fastsgd
