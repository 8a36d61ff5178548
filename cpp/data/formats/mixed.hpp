#pragma once

#include "data/formats/overflow_entries.hpp"
#include "data/formats/sparse.hpp"

namespace fastsgd {

// Each row has the same few numeric columns, and a fixed number of slots that hold the column indices of its
// nonzero indicators, in ascending order. An indicator is a column with one distinct nonzero value. An empty
// slot s holds column_count + s. So all rows have the same length, and loops over them are never
// mispredicted.
struct MixedSchema {
  std::vector<std::int32_t> numeric_columns;  // ascending
  Index slot_count = 0;
  Array indicator_values;  // by column, with 0 for an empty slot; empty if all are 1
};

// A matrix of numeric and one-hot encoded categorical columns.
class MixedMatrix : public SparseMatrixBase {
 public:
  MixedMatrix(Index row_count, Index column_count, MixedSchema schema, OverflowEntries overflow_entries = {})
      : SparseMatrixBase(row_count, column_count),
        schema_(std::move(schema)),
        overflow_entries_(std::move(overflow_entries)) {}

  const MixedSchema* get_mixed_schema() const override { return &schema_; }
  double entries_per_row() const override {
    return 1.0 * schema_.numeric_columns.size() + schema_.slot_count;
  }
  double estimate_row_cycles(Index output_count) const override;
  // Empty slots have coefficients too.
  CoefficientLayout layout(Index output_count) const override;
  Index get_block_row_count(Index output_count) const override;
  std::unique_ptr<Block> make_block() const override;

 protected:
  // Writes each row's shifted numeric values, followed by a 1.
  virtual void read_numeric_values(const RowIndices& rows, double* to, Index stride) const = 0;
  // Returns the slots of `rows`, row-major. They may be stored in `buffer`, which has 8 elements of padding.
  virtual const std::int32_t* read_slots(const RowIndices& rows, std::int32_t* buffer) const = 0;

  MixedSchema schema_;
  OverflowEntries overflow_entries_;

 private:
  class MixedBlock;
};

// Copies X into a MixedMatrix of at most `max_row_bytes` per row. Returns no replacement if X lacks that
// structure. The values need not be validated: an invalid one propagates to the moments.
Matrix::Prepared pack_mixed_matrix(const Matrix& x, double max_row_bytes, Executor& executor);

}  // namespace fastsgd
