#include "data/formats/frame.hpp"

#include "data/formats/mixed.hpp"

namespace fastsgd {
namespace {

MixedSchema make_frame_schema(const std::vector<FrameColumn>& frame_columns) {
  MixedSchema schema;
  for (const FrameColumn& source : frame_columns)
    source.values ? schema.numeric_columns.push_back(static_cast<std::int32_t>(source.column))
                  : void(++schema.slot_count);
  return schema;
}

class FrameMatrix final : public MixedMatrix {
 public:
  FrameMatrix(std::vector<FrameColumn> frame_columns, Index row_count, Index column_count)
      : MixedMatrix(row_count, column_count, make_frame_schema(frame_columns)),
        frame_columns_(std::move(frame_columns)) {
    shift_.setZero(column_count);
  }

  void check(Executor& executor) const override {
    const int task_count = std::min<int>(executor.choose_task_count(0.5 * row_count_ * entries_per_row()),
                                         frame_columns_.size());
    executor.run(task_count, [&](int task_index) {
      for (size_t s = task_index; s < frame_columns_.size(); s += task_count) check(frame_columns_[s]);
    });
  }

  // Numeric columns are shifted by the median of a few rows.
  Prepared prepare(bool should_center, const Batch& included_rows, Executor& executor) override {
    check(executor);
    std::vector<Index> rows(std::min<Index>(included_rows.size(), 63));
    Batch::stratified(included_rows.size(), std::ssize(rows), 0)
        .get_row_indices(0, std::ssize(rows), rows.data());
    for (Index& row : rows) included_rows.get_row_indices(row, 1, &row);
    for (const FrameColumn& source : frame_columns_) {
      if (!should_center || !source.values) continue;
      const auto middle = rows.begin() + rows.size() / 2;
      std::ranges::nth_element(rows, middle, {}, [&](Index i) { return source.values[i]; });
      shift_[source.column] = source.values[*middle];
    }
    return {};
  }

 private:
  void check(const FrameColumn& source) const {
    if (source.values) {
      const auto is_invalid = [](double value) { return !(std::abs(value) <= kMaxAbsValue); };
      if (std::count_if(source.values, source.values + row_count_, is_invalid) == 0) return;
      const double* const invalid = std::find_if(source.values, source.values + row_count_, is_invalid);
      throw_invalid_value(*invalid, invalid - source.values, source.column);
    }
    const Eigen::Map<const Eigen::ArrayXi> indicator_columns(source.indicator_columns, row_count_);
    if (row_count_ > 0 && indicator_columns.maxCoeff() >= column_count_)
      throw std::invalid_argument("a categorical level's column index is out of range for X");
  }

  void read_numeric_values(const RowIndices& rows, double* __restrict to, Index stride) const override {
    for (const FrameColumn source : frame_columns_) {
      if (!source.values) continue;
      const double shift = shift_[source.column];
      for (Index i = 0; i < rows.count; ++i) to[i * stride] = source.values[rows.index[i]] - shift;
      ++to;
    }
    for (Index i = 0; i < rows.count; ++i) to[i * stride] = 1;
  }

  const std::int32_t* read_slots(const RowIndices& rows, std::int32_t* __restrict buffer) const override {
    const Index width = schema_.slot_count;
    for (Index s = 0; const FrameColumn source : frame_columns_) {
      if (source.values) continue;
      const auto empty_slot = static_cast<std::int32_t>(column_count_ + s);
      for (Index i = 0; i < rows.count; ++i) {
        const std::int32_t column = source.indicator_columns[rows.index[i]];
        buffer[i * width + s] = column < 0 ? empty_slot : column;
      }
      ++s;
    }
    return buffer;
  }

  std::vector<FrameColumn> frame_columns_;
};

}  // namespace

std::unique_ptr<Matrix> make_frame_matrix(std::vector<FrameColumn> frame_columns, Index row_count,
                                          Index column_count) {
  return std::make_unique<FrameMatrix>(std::move(frame_columns), row_count, column_count);
}

}  // namespace fastsgd
