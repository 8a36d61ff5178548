#include "data/formats/sparse.hpp"

#include "data/formats/mixed.hpp"

namespace fastsgd {
namespace {

constexpr double kMaxMixedFraction = 0.6;  // of the bytes of X

template <class Value, class Offset, class Column = Offset>
class SparseMatrix : public SparseMatrixBase {
 public:
  SparseMatrix(Index row_count, Index column_count, const Value* values, const Column* indices,
               const Offset* begin, const Offset* end, Index entry_count)
      : SparseMatrixBase(row_count, column_count),
        values_(values),
        indices_(indices),
        begin_(begin),
        end_(end),
        entry_count_(entry_count) {}

  double entries_per_row() const override { return static_cast<double>(entry_count_) / row_count_; }
  std::unique_ptr<Block> make_block() const override { return std::make_unique<CsrBlock>(*this); }

 protected:
  const Value* values_;
  const Column* indices_;
  const Offset* begin_;
  const Offset* end_;
  Index entry_count_;
  bool shift_on_load_ = false;

 private:
  class CsrBlock final : public SparseBlock {
   public:
    explicit CsrBlock(const SparseMatrix& matrix) : x_(matrix) {}

    void load(const RowIndices& rows) override {
      count_ = rows.count;
      for (Index i = 0; i < count_; ++i) {
        rows_[i].size = x_.end_[rows.index[i]] - x_.begin_[rows.index[i]];
        rows_[i].lookahead.values = nullptr;
      }
      view_or_convert(rows, x_.values_, &SparseRow::values, values_);
      view_or_convert(rows, x_.indices_, &SparseRow::columns, columns_);
      if (x_.shift_on_load_) transform_values([&](double value, Index j) { return value - x_.shift_[j]; });
      if (rows.consecutive) return;
      for (Index i = 0; i < rows.lookahead_count; ++i) __builtin_prefetch(x_.begin_ + rows.index[count_ + i]);
      // Random row access defeats the hardware prefetcher, so each row's dot product prefetches a later row.
      const Index prefetch_distance =
          std::min<Index>(1 + 256 / (x_.entries_per_row() + 8), rows.lookahead_count);
      for (Index i = 0; i < count_; ++i) {
        const Index begin = x_.begin_[rows.index[i + prefetch_distance]];
        rows_[i].lookahead = {reinterpret_cast<const double*>(x_.values_ + begin),
                              reinterpret_cast<const std::int32_t*>(x_.indices_ + begin),
                              x_.end_[rows.index[i + prefetch_distance]] - begin};
      }
    }

   private:
    template <class From, class To>
    void view_or_convert(const RowIndices& rows, const From* source, const To* SparseRow::* field,
                         Buffer<To>& buffer) {
      if constexpr (std::is_same_v<From, To>) {
        for (Index i = 0; i < count_; ++i) rows_[i].*field = source + x_.begin_[rows.index[i]];
      } else {
        buffer.resize(entry_count());
        To* to = buffer.data();
        for (Index i = 0; i < count_; ++i) {
          rows_[i].*field = to;
          to = std::copy_n(source + x_.begin_[rows.index[i]], rows_[i].size, to);
        }
      }
    }

    const SparseMatrix& x_;
  };
};

class PackedMatrix final : public SparseMatrix<double, Index, std::int32_t> {
 public:
  PackedMatrix(PackedRows rows, const Vector& shift)
      : SparseMatrix(rows.begin.size(), shift.size(), rows.values.data(), rows.columns.data(),
                     rows.begin.data(), rows.end.data(), rows.entry_count),
        storage_(std::move(rows)) {
    shift_ = shift;
  }

 private:
  PackedRows storage_;
};

[[noreturn]] void throw_corrupt_csr(const std::string& cause) {
  throw std::invalid_argument("X is a corrupt sparse matrix: " + cause);
}

template <class Value, class Offset>
class CsrMatrix final : public SparseMatrix<Value, Offset> {
  using Base = SparseMatrix<Value, Offset>;
  using Base::begin_, Base::end_, Base::values_, Base::indices_, Base::row_count_, Base::column_count_;

 public:
  explicit CsrMatrix(const CsrArrays& x)
      : Base(x.row_count, x.column_count, static_cast<const Value*>(x.values),
             static_cast<const Offset*>(x.indices), static_cast<const Offset*>(x.offsets),
             static_cast<const Offset*>(x.offsets) + 1, static_cast<const Offset*>(x.offsets)[x.row_count]) {
    int is_decreasing = 0;
    for (Index i = 0; i < row_count_; ++i) is_decreasing |= end_[i] < begin_[i];
    if (begin_[0] != 0 || is_decreasing) throw_corrupt_csr("indptr must start at 0 and be nondecreasing");
    if (this->entry_count_ > x.capacity) throw_corrupt_csr("indptr points past the end of data or indices");
  }

  void check(Executor& executor) const override {
    for_each_row_range(executor, [&](Index first, Index last) { check_rows(first, last); });
  }

  Matrix::Prepared prepare(bool should_center, const Batch&, Executor& executor) override {
    for_each_row_range(executor, [&](Index first, Index last) {
      bool are_rows_sorted = true;
      const Index step =
          static_cast<Index>(16384 / (this->entries_per_row() + 1)) + 1;  // the indices stay in cache
      for (Index i = first; i < last; i += step) {
        check_rows(i, std::min(i + step, last));
        are_rows_sorted = are_rows_sorted && is_sorted(i, std::min(i + step, last));
      }
      if (!are_rows_sorted) check_duplicates(first, last);
    });
    if (should_center) shift_full_columns();
    return pack_mixed_matrix(
        *this, kMaxMixedFraction * this->entries_per_row() * (sizeof(Value) + sizeof(Offset)), executor);
  }

 private:
  template <class Visit>
  void for_each_row_range(Executor& executor, Visit&& visit) const {
    const int task_count = executor.choose_task_count(0.5 * this->entry_count_);
    executor.run(task_count, [&](int task_index) {
      visit(get_task_begin(row_count_, task_index, task_count),
            get_task_begin(row_count_, task_index + 1, task_count));
    });
  }

  bool is_sorted(Index first, Index last) const {
    const Index begin = begin_[first], end = begin_[last];
    Offset violation_count = 0;  // non-increasing adjacent indices within a row
    for (Index e = begin + 1; e < end; ++e) violation_count += indices_[e] <= indices_[e - 1];
    for (Index i = first; i < last; ++i) {
      if (begin_[i] > begin && begin_[i] < end_[i])
        violation_count -= indices_[begin_[i]] <= indices_[begin_[i] - 1];
    }
    return violation_count == 0;
  }

  void check_rows(Index first, Index last) const {
    const Index begin = begin_[first], end = begin_[last];
    const auto column_count = static_cast<std::make_unsigned_t<Offset>>(column_count_);
    const auto max_value =
        static_cast<Value>(std::min<double>(kMaxAbsValue, std::numeric_limits<Value>::max()));
    const auto is_invalid_index = [&](Index e) {
      return static_cast<decltype(column_count)>(indices_[e]) >= column_count;
    };
    const auto is_invalid_value = [&](Index e) { return !(std::abs(values_[e]) <= max_value); };
    int has_invalid_entry = 0;
    for (Index e = begin; e < end; ++e)
      has_invalid_entry |= int{is_invalid_index(e)} | int{is_invalid_value(e)};
    for (Index i = first; has_invalid_entry && i < last; ++i) {
      for (Index e = begin_[i]; e < end_[i]; ++e) {
        if (is_invalid_index(e)) {
          throw_corrupt_csr("row " + std::to_string(i) + " has the column index " +
                            std::to_string(indices_[e]) + ", and there are " + std::to_string(column_count_) +
                            " columns");
        }
        if (is_invalid_value(e)) throw_invalid_value(values_[e], i, indices_[e]);
      }
    }
  }

  void check_duplicates(Index first, Index last) const {
    if (begin_[last] - begin_[first] < column_count_ / 64) {  // a few rows must not cost O(columns)
      for (Index i = first; i < last; ++i) {
        std::vector<Offset> row(indices_ + begin_[i], indices_ + end_[i]);
        std::ranges::sort(row);
        if (std::ranges::adjacent_find(row) != row.end()) throw DuplicateEntries();
      }
      return;
    }
    std::vector<std::uint32_t> last_seen(column_count_);
    for (Index i = first; i < last; ++i) {
      const auto stamp = static_cast<std::uint32_t>(i - first + 1);
      for (Index e = begin_[i]; e < end_[i]; ++e) {
        if (std::exchange(last_seen[indices_[e]], stamp) == stamp) throw DuplicateEntries();
      }
    }
  }

  // A column whose mean is large relative to its spread, such as Unix timestamps, is stored in every row, so
  // it can be centered without fill-in. The candidates are the first row's entries.
  void shift_full_columns() {
    std::vector<std::pair<Offset, double>> candidates;
    for (Index e = begin_[0]; e < end_[0]; ++e) candidates.emplace_back(indices_[e], values_[e]);
    for (Index i = 1; i < row_count_ && !candidates.empty(); ++i) {
      const Offset* hint = indices_ + begin_[i];  // rows usually share one column order
      std::erase_if(candidates, [&](const auto& candidate) {
        const Offset *first = indices_ + begin_[i], *last = indices_ + end_[i];
        const Offset* found = std::find(hint, last, candidate.first);
        if (found == last && (found = std::find(first, hint, candidate.first)) == hint) return true;
        hint = found;
        return std::abs(values_[found - indices_] - candidate.second) > 0.1 * std::abs(candidate.second);
      });
    }
    if (candidates.empty()) return;
    this->shift_.setZero(column_count_);
    for (const auto& [column, value] : candidates) this->shift_[column] = value;
    this->shift_on_load_ = true;
  }
};

template <class Value>
std::unique_ptr<Matrix> make_typed_csr_matrix(const CsrArrays& x) {
  if (x.index_type == "i4") return std::make_unique<CsrMatrix<Value, std::int32_t>>(x);
  if (x.index_type == "i8") return std::make_unique<CsrMatrix<Value, std::int64_t>>(x);
  throw_corrupt_csr("its indices have the type " + x.index_type);
}

}  // namespace

std::unique_ptr<Matrix> make_csr_matrix(const CsrArrays& x) {
  if (x.column_count > std::numeric_limits<std::int32_t>::max()) {
    throw std::invalid_argument("X has more than 2^31 - 1 columns");
  }
  if (x.value_type == "f8") return make_typed_csr_matrix<double>(x);
  if (x.value_type == "f4") return make_typed_csr_matrix<float>(x);
  throw std::invalid_argument("X has the unsupported type " + x.value_type);
}

std::unique_ptr<Matrix> make_packed_matrix(PackedRows rows, const Vector& shift) {
  return std::make_unique<PackedMatrix>(std::move(rows), shift);
}

}  // namespace fastsgd
