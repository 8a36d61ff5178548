#include "data/gram.hpp"

#include "data/formats/mixed.hpp"
#include "data/formats/tile.hpp"
#include "linalg/cholesky_update.hpp"

namespace fastsgd {
namespace {

double estimate_scatter_cycles(const GramColumns& columns) {
  const double entries = columns.entries_per_row;
  if (!columns.mixed_schema) return 30 + 0.8 * (entries + 1) * (entries + 2);
  const double slot_count = columns.mixed_schema->slot_count,
               numeric_count = columns.mixed_schema->numeric_columns.size() + 1;
  return 20 + 0.6 * slot_count * (slot_count + 3) +
         1.5 * (slot_count + numeric_count) * std::ceil(numeric_count / simd::kLanes);
}
double estimate_panel_cycles(double size, double item_size) {
  return 20 + size * (1 + 0.3 * (size + 16) * item_size / simd::kBytes);
}

// Buffers scaled rows in a panel, and adds the panel's Gram matrix when it is full. With SquareRoot, updates
// a Cholesky factor instead.
template <class T, bool SquareRoot = false>
class PanelGram final : public Gram {
 public:
  explicit PanelGram(const GramColumns& columns)
      : columns_(columns), size_(columns.size()), stride_(compute_padded_stride<T>(size_)) {
    panel_.assign_zeros(kMaxDepth * stride_);
    sum_.assign_zeros(size_ * stride_);
  }

  void add_dense(const double* __restrict row, double weight) override {
    const double sqrt_weight = std::sqrt(weight);
    T* __restrict to = append_row(sqrt_weight);
    const double* scale = columns_.scale.data();
    const Index count = size_ - 1;
    if (columns_.slot.empty()) {
      for (Index j = 0; j < count; ++j) to[j] = static_cast<T>(sqrt_weight * scale[j] * row[j]);
    } else {
      for (Index j = 0; j < count; ++j)
        to[j] = static_cast<T>(sqrt_weight * scale[j] * row[columns_.selected[j]]);
    }
  }

  void add_sparse(const SparseRow& row, double weight) override {
    const double sqrt_weight = std::sqrt(weight);
    T* to = append_row(sqrt_weight);
    std::fill_n(to, size_ - 1, T{});
    for (Index e = 0; e < row.size; ++e) {
      const Index j = columns_.slot.empty() ? row.columns[e] : columns_.slot[row.columns[e]];
      if (j >= 0) to[j] = static_cast<T>(sqrt_weight * columns_.scale[j] * row.values[e]);
    }
  }

  void flush() override {
    if constexpr (SquareRoot) {
      using Strided = Eigen::Map<ColMajorMatrix, 0, Eigen::OuterStride<>>;
      Strided lower(sum_.data(), size_, size_, stride_), rows(panel_.data(), size_, depth_, stride_);
      update_cholesky_factor(lower, rows);
    } else if (depth_ > 0) {
      const TileProduct<T> product{panel_.data(), 1,      stride_,     panel_.data(),
                                   stride_,       depth_, sum_.data(), stride_};
      product.add(size_, round_up(size_, product.kLanes), true);
    }
    depth_ = 0;
  }

  void move_into(Eigen::Ref<ColMajorMatrix> total, double factor, Index first, Index last) override {
    const Array inverse_scale = columns_.scale.inverse();
    for (Index i = first; i < last; ++i) {
      auto row = sum_.array().segment(i * stride_, stride_);
      const Index count = size_ - i;
      total.col(i).tail(count).array() += row.segment(i, count).template cast<double>() *
                                          inverse_scale.tail(count) *
                                          (SquareRoot ? std::sqrt(factor) : factor * inverse_scale[i]);
      row.setZero();
    }
  }

 private:
  static constexpr Index kMaxDepth = 96;  // a strip of the panel stays in the L1 cache

  T* append_row(double sqrt_weight) {
    if (depth_ == kMaxDepth) flush();
    T* row = panel_.data() + depth_++ * stride_;
    row[size_ - 1] = static_cast<T>(sqrt_weight);
    return row;
  }

  const GramColumns& columns_;
  Index size_;
  Index stride_;
  Index depth_ = 0;
  Buffer<T> panel_;
  Buffer<T> sum_;
};

// Adds the product of each pair of a row's entries directly to the upper triangle.
class ScatterGram : public Gram {
 public:
  // The sum has `padding` extra rows and columns, which are never read.
  explicit ScatterGram(const GramColumns& columns, Index padding = 0)
      : columns_(columns), size_(columns.size()), stride_(size_ + padding) {
    sum_.assign_zeros(stride_ * stride_);
    entries_.resize(size_);
  }

  void add_dense(const double*, double) override {
    throw std::logic_error("ScatterGram does not support dense rows");
  }

  void add_sparse(const SparseRow& row, double weight) override {
    Entry* entries = entries_.data();
    Index count = 0;
    bool is_sorted = true;
    for (Index e = 0; e < row.size; ++e) {
      const Index j = columns_.slot.empty() ? row.columns[e] : columns_.slot[row.columns[e]];
      entries[count] = {j, row.values[e]};
      count += j >= 0;
      is_sorted &= e == 0 || row.columns[e - 1] < row.columns[e];
    }
    if (!is_sorted) std::ranges::sort(entries, entries + count, {}, &Entry::slot);
    entries[count++] = {size_ - 1, 1.0};
    add_pairs(entries, count, weight);
  }

  void move_into(Eigen::Ref<ColMajorMatrix> total, double factor, Index first, Index last) override {
    for (Index i = first; i < last; ++i) {
      auto row = sum_.array().segment(i * stride_ + i, size_ - i);
      total.col(i).tail(size_ - i).array() += factor * row;
      row.setZero();
    }
  }

 protected:
  struct Entry {
    Index slot;
    double value;
  };

  // Two rows of the triangle at a time, to halve the loads and the mispredicted loop exits.
  [[gnu::always_inline]] void add_pairs(const Entry* __restrict entries, Index count, double weight) {
    double* const sum = sum_.data();
    const Index stride = stride_;
    for (Index a = 0; a + 1 < count; a += 2) {
      double *const upper = sum + entries[a].slot * stride, *const lower = sum + entries[a + 1].slot * stride;
      const double first = weight * entries[a].value, second = weight * entries[a + 1].value;
      upper[entries[a].slot] += first * entries[a].value;
      for (Index b = a + 1; b < count; ++b) {
        const Entry entry = entries[b];
        upper[entry.slot] += first * entry.value;
        lower[entry.slot] += second * entry.value;
      }
    }
    if (count % 2 == 0) return;
    const Entry last = entries[count - 1];
    sum[last.slot * (stride + 1)] += weight * last.value * last.value;
  }

  const GramColumns& columns_;
  Index size_;
  Index stride_;
  Buffer<double> sum_;
  std::vector<Entry> entries_;
};

// For a MixedMatrix. Only pairs of indicators are scattered. Each column's products with the numeric columns
// are summed as a vector.
class MixedGram final : public ScatterGram {
 public:
  explicit MixedGram(const GramColumns& columns)
      : ScatterGram(columns, columns.mixed_schema->slot_count),
        schema_(*columns.mixed_schema),
        numeric_count_(std::ssize(schema_.numeric_columns) + 1),
        width_(round_up(numeric_count_, simd::kLanes)) {
    cross_products_.assign_zeros((stride_ + numeric_count_) * width_);
    entries_.resize(stride_);
  }

  bool accepts_mixed_rows() const override { return true; }

  void add_mixed_row(const double* numeric_values, const std::int32_t* slots, double weight) override {
    Entry* const entries = entries_.data();
    const Index count = schema_.slot_count, size = size_, width = width_;
    const double* const indicator_values =
        schema_.indicator_values.size() > 0 ? schema_.indicator_values.data() : nullptr;
    for (Index s = 0; s < count; ++s) {
      const Index slot = get_slot(slots[s]);
      entries[s] = {slot < 0 ? size + s : slot, indicator_values ? indicator_values[slots[s]] : 1};
    }
    add_pairs(entries, count, weight);
    for (Index j = 0, last = numeric_count_; j < width; j += simd::kLanes) {
      const simd::Pack weighted = weight * simd::load(numeric_values + j);
      const auto add = [&, cross_products = &cross_products_[j]](Index row, double value) {
        simd::store(cross_products + row * width,
                    simd::load(cross_products + row * width) + value * weighted);
      };
      for (Index s = 0; s < count; ++s) add(entries[s].slot, entries[s].value);
      for (Index a = 0, first = stride_; a < std::min(last, j + simd::kLanes); ++a)
        add(first + a, numeric_values[a]);
    }
  }

  void flush() override {
    const auto get_numeric_slot = [&](Index a) {
      return a + 1 < numeric_count_ ? get_slot(schema_.numeric_columns[a]) : size_ - 1;
    };
    const auto add = [&](Index i, Index j, double value) {
      if (i >= 0 && j >= 0) sum_[std::min(i, j) * stride_ + std::max(i, j)] += value;
    };
    for (Index b = 0; b < numeric_count_; ++b) {
      for (Index i = 0; i < size_; ++i) add(i, get_numeric_slot(b), cross_products_[i * width_ + b]);
      for (Index a = 0; a <= b; ++a)
        add(get_numeric_slot(a), get_numeric_slot(b), cross_products_[(stride_ + a) * width_ + b]);
    }
    cross_products_.array().setZero();
  }

 private:
  // Returns -1 for a column that is not selected, and for an empty indicator slot.
  Index get_slot(Index column) const {
    if (columns_.slot.empty()) return column < size_ - 1 ? column : -1;
    return column < std::ssize(columns_.slot) ? columns_.slot[column] : -1;
  }

  const MixedSchema& schema_;
  Index numeric_count_;  // including the constant column
  Index width_;
  Buffer<double> cross_products_;  // a row for each row of sum_, then one for each numeric column
};

}  // namespace

GramColumns::GramColumns(std::vector<Index> columns, const Matrix& x,
                         const Eigen::Ref<const Array>& mean_square)
    : selected(std::move(columns)), scale(Array::Ones(size())), mixed_schema(x.get_mixed_schema()) {
  if (size() <= x.columns()) slot.assign(x.columns(), -1);
  for (Index j = 0; j + 1 < size(); ++j) {
    if (!slot.empty()) slot[selected[j]] = static_cast<std::int32_t>(j);
    if (mean_square[selected[j]] > 0) scale[j] = 1 / std::sqrt(mean_square[selected[j]]);
  }
  entries_per_row = std::min(x.entries_per_row(), size() - 1.0);
  scatter = x.is_sparse() && estimate_scatter_cycles(*this) < estimate_panel_cycles(size(), sizeof(double));
}

double GramColumns::estimate_row_cycles(Precision precision) const {
  if (precision == Precision::square_root) return 8 * estimate_panel_cycles(size(), sizeof(double));
  return scatter ? estimate_scatter_cycles(*this)
                 : estimate_panel_cycles(size(), precision == Precision::single ? 4 : 8);
}

std::unique_ptr<Gram> make_gram(const GramColumns& columns, Precision precision) {
  if (precision == Precision::square_root) return std::make_unique<PanelGram<double, true>>(columns);
  if (columns.scatter && columns.mixed_schema) return std::make_unique<MixedGram>(columns);
  if (columns.scatter) return std::make_unique<ScatterGram>(columns);
  if (precision == Precision::single) return std::make_unique<PanelGram<float>>(columns);
  return std::make_unique<PanelGram<double>>(columns);
}

}  // namespace fastsgd
