#include "data/formats/mixed.hpp"

#include "data/formats/dense.hpp"
#include "data/gram.hpp"

namespace fastsgd {

// The fused single-output pass and the Hessian have specialized kernels. Other operations materialize sparse
// rows.
class MixedMatrix::MixedBlock final : public Block {
 public:
  explicit MixedBlock(const MixedMatrix& x)
      : x_(x),
        schema_(x.schema_),
        numeric_block_(std::ssize(schema_.numeric_columns) + 1,
                       [&x](const RowIndices& rows, double* to, Index stride) {
                         x.read_numeric_values(rows, to, stride);
                       }),
        gathered_(Array::Zero(compute_padded_stride<double>(numeric_block_.width()))) {}

  void load(const RowIndices& rows) override {
    count_ = rows.count;
    if (has_numeric_columns() || numeric_block_.count() < count_)
      numeric_block_.load(rows);  // the constant column is invariant
    slot_buffer_.resize(rows.count * schema_.slot_count + 8);
    slots_ = x_.read_slots(rows, slot_buffer_.data());
    x_.overflow_entries_.gather(rows, overflow_entries_);
    is_materialized_ = is_squared_ = false;
  }

  void multiply(const double* w, Index output_count, double* z, Index stride) override {
    if (output_count > 1 || is_squared_) return materialize().multiply(w, output_count, z, stride);
    if (has_numeric_columns()) {
      numeric_block_.multiply(gather([=](Index j) { return w[j]; }), 1, z, stride);
    } else {
      std::fill_n(z, round_up(count_, 8), 0.0);
    }
    add_slot_sums(z, [=](Index j, double value) { return value * w[j]; });
  }

  void compute_squared_norms(const double* metric, double* norms) override {
    if (!metric || is_squared_) return materialize().compute_squared_norms(metric, norms);
    if (has_numeric_columns()) {
      numeric_block_.compute_squared_norms(gather([=](Index j) { return metric[j]; }), norms);
    } else {
      std::fill_n(norms, round_up(count_, 8), 0.0);
    }
    add_slot_sums(norms, [=](Index j, double value) { return value * value * metric[j]; });
  }

  void add_rows(const double* r, Index output_count, double* g) override {
    if (output_count > 1 || is_squared_) return materialize().add_rows(r, output_count, g);
    gathered_.setZero();
    if (has_numeric_columns()) numeric_block_.add_rows(r, 1, gathered_.data());
    for (size_t a = 0; a < schema_.numeric_columns.size(); ++a) g[schema_.numeric_columns[a]] += gathered_[a];
    for_each_slot_chunk([=](Index i, const std::int32_t* slots, auto count, auto get_value) {
      const double factor = r[i];
      for (int s = 0; s < count; ++s) g[slots[s]] += factor * get_value(slots[s]);
    });
    for (const auto [i, j, value] : overflow_entries_) g[j] += r[i] * value;
  }

  void add_to(Gram& gram, const double* weights) override {
    if (!gram.accepts_mixed_rows()) return materialize().add_to(gram, weights);
    auto overflow = overflow_entries_.begin();
    for (Index i = 0; i < count_; ++i) {
      if (overflow == overflow_entries_.end() || overflow->row != i) {
        gram.add_mixed_row(numeric_block_.row(i), slots_ + i * schema_.slot_count, weights[i]);
      } else {
        materialized_.reserve_entries(*this);
        gram.add_sparse(materialized_.materialize_row(*this, i, overflow), weights[i]);
      }
    }
  }

  SparseRow entries(Index i) const override { return materialize().entries(i); }
  void multiply_row(Index i, const double* w, Index output_count, double* z) const override {
    materialize().multiply_row(i, w, output_count, z);
  }
  void add_row(Index i, const double* r, Index output_count, double* g) const override {
    materialize().add_row(i, r, output_count, g);
  }
  double squared_norm(Index i) const override { return materialize().squared_norm(i); }
  void add_row_in_metric(Index i, const double* metric, const double* r, Index output_count,
                         double* g) const override {
    materialize().add_row_in_metric(i, metric, r, output_count, g);
  }
  double squared_norm_in_metric(Index i, const double* metric) const override {
    return materialize().squared_norm_in_metric(i, metric);
  }
  void square_entries() override {
    materialize().square_entries();
    is_squared_ = true;
  }

 private:
  struct MaterializedBlock final : SparseBlock {
    void load(const RowIndices&) override {}
    void reserve_entries(const MixedBlock& from) {
      count_ = from.count_;
      values_.resize(count_ * static_cast<Index>(from.x_.entries_per_row()) +
                     std::ssize(from.overflow_entries_));
      columns_.resize(values_.size());
    }
    // Materializes row i, whose overflow entries start at `overflow`, and advances `overflow` past them.
    template <class Iterator>
    const SparseRow& materialize_row(const MixedBlock& from, Index i, Iterator& overflow) {
      const auto& [numeric_columns, slot_count, indicator_values] = from.schema_;
      const Index first = i * (std::ssize(numeric_columns) + slot_count) +
                          (overflow - from.overflow_entries_.begin()),
                  column_count = from.x_.columns();
      double* __restrict const values = &values_[first];
      std::int32_t* __restrict const indices = &columns_[first];
      Index size = 0;
      for (const double* row = from.numeric_block_.row(i); const std::int32_t j : numeric_columns) {
        values[size] = *row++;
        indices[size++] = j;
      }
      for (const std::int32_t j : std::span(from.slots_ + i * slot_count, slot_count)) {
        values[size] = indicator_values.size() > 0 ? indicator_values[j] : 1;
        indices[size] = j;
        size += j < column_count;
      }
      for (; overflow != from.overflow_entries_.end() && overflow->row == i; ++overflow) {
        values[size] = overflow->value;
        indices[size++] = overflow->column;
      }
      return rows_[i] = {values, indices, size};
    }
  };

  bool has_numeric_columns() const { return !schema_.numeric_columns.empty(); }

  SparseBlock& materialize() const {
    if (std::exchange(is_materialized_, true)) return materialized_;
    materialized_.reserve_entries(*this);
    auto overflow = overflow_entries_.begin();
    for (Index i = 0; i < count_; ++i) materialized_.materialize_row(*this, i, overflow);
    return materialized_;
  }

  // Gathers value(j) for each numeric column j, and 0 for the constant column.
  template <class Value>
  const double* gather(Value value) {
    gathered_.setZero();
    for (size_t a = 0; a < schema_.numeric_columns.size(); ++a)
      gathered_[a] = value(schema_.numeric_columns[a]);
    return gathered_.data();
  }

  // Calls visit(i, a chunk of row i's slots, its length as a constant, a function from column to indicator
  // value).
  template <class Visit>
  void for_each_slot_chunk(Visit visit) const {
    const Index width = schema_.slot_count, row_count = count_;
    for (Index first = 0, count; first < width; first += count) {
      simd::dispatch_constant<8>(count = simd::choose_chunk_size(width - first, 8), [&](auto length) {
        const auto visit_rows = [&, slots = slots_ + first](auto get_value) {
          for (Index i = 0; i < row_count; ++i) visit(i, slots + i * width, length, get_value);
        };
        const double* const indicator_values = schema_.indicator_values.data();
        schema_.indicator_values.size() > 0 ? visit_rows([=](Index j) { return indicator_values[j]; })
                                            : visit_rows([](Index) { return 1.0; });
      });
    }
  }

  // sums[i] += term(column, value) over row i's indicators and overflow entries
  template <class Term>
  void add_slot_sums(double* sums, Term term) const {
    for_each_slot_chunk([=](Index i, const std::int32_t* slots, auto count, auto get_value) {
      double sum = sums[i];
      for (int s = 0; s < count; ++s) sum += term(slots[s], get_value(slots[s]));
      sums[i] = sum;
    });
    for (const auto [i, j, value] : overflow_entries_) sums[i] += term(j, value);
  }

  const MixedMatrix& x_;
  const MixedSchema& schema_;
  Index count_ = 0;
  DenseBlock numeric_block_;
  Array gathered_;
  const std::int32_t* slots_ = nullptr;
  Buffer<std::int32_t> slot_buffer_;
  std::vector<OverflowEntries::Entry> overflow_entries_;  // with row indices relative to the block
  mutable MaterializedBlock materialized_;
  mutable bool is_materialized_ = false;
  bool is_squared_ = false;
};

double MixedMatrix::estimate_row_cycles(Index output_count) const {
  return output_count > 1 ? SparseMatrixBase::estimate_row_cycles(output_count) + entries_per_row()
                          : 16 + 0.6 * schema_.numeric_columns.size() + 1.8 * schema_.slot_count;
}

CoefficientLayout MixedMatrix::layout(Index output_count) const {
  CoefficientLayout layout = SparseMatrixBase::layout(output_count);
  layout.size += schema_.slot_count * layout.feature_stride;
  return layout;
}

Index MixedMatrix::get_block_row_count(Index) const {
  return std::clamp<Index>(static_cast<Index>(1536 / (entries_per_row() + 1)) / 8 * 8, 8, kBlockRows);
}

std::unique_ptr<Block> MixedMatrix::make_block() const { return std::make_unique<MixedBlock>(*this); }

}  // namespace fastsgd
