#include "model/prediction.hpp"

#include "base/simd.hpp"
#include "data/row_blocks.hpp"

namespace fastsgd {
namespace {

template <class T>
class BlockPredictor {
 public:
  BlockPredictor(const Matrix& x, const Predictor& model)
      : model_(model), outputs_(std::ssize(model.intercept)) {
    if (x.is_sparse() && x.layout(outputs_).size == x.columns() && std::is_same_v<T, double> &&
        model.column_stride == sizeof(T) &&
        reinterpret_cast<std::uintptr_t>(model.coefficients) % alignof(T) == 0) {
      packed_ = reinterpret_cast<const double*>(model.coefficients);
    } else if (!x.is_sparse() || x.rows() * x.entries_per_row() > x.columns()) {
      const CoefficientLayout layout = x.layout(outputs_);
      storage_.assign_zeros(layout.size);
      for (Index first = 0; first < x.columns(); first += 256) {  // source and destination stay in cache
        for (Index k = 0; k < outputs_; ++k) {
          for (Index j = first; j < std::min(first + 256, x.columns()); ++j)
            storage_[j * layout.feature_stride + k * layout.output_stride] = coefficient(k, j);
        }
      }
      packed_ = storage_.data();
    }
  }

  // Returns whether all are finite.
  bool compute(Block& block, Index first, Index count, double* z) const {
    packed_ ? block.multiply(packed_, outputs_, z, kBlockRows) : gather(block, count, z);
    simd::Pack zeros{};
    for (Index k = 0; k < outputs_; ++k, z += kBlockRows) {
      std::fill(z + count, z + round_up(count, 8), 0.0);
      for (Index i = 0; model_.offset && i < count; ++i) z[i] += model_.offset[(first + i) * outputs_ + k];
      for (Index i = 0; i < count; i += simd::kLanes) {
        const simd::Pack predictors = simd::load(z + i) + model_.intercept[k];
        simd::store(z + i, predictors);
        zeros += 0.0 * predictors;
      }
    }
    return simd::sum(zeros) == 0;
  }

 private:
  double coefficient(Index k, Index j) const {
    return simd::load<T>(model_.coefficients + k * model_.output_stride + j * model_.column_stride);
  }

  void gather(const Block& block, Index count, double* z) const {
    for (Index i = 0; i < count; ++i) {
      const SparseRow row = block.entries(i);
      for (Index k = 0; k < outputs_; ++k) {
        double sum = 0;
        for (Index e = 0; e < row.size; ++e) sum += row.values[e] * coefficient(k, row.columns[e]);
        z[k * kBlockRows + i] = sum;
      }
    }
  }

  const Predictor& model_;
  Index outputs_;
  Buffer<double> storage_;
  const double* packed_ = nullptr;
};

template <class T>
void predict_as(const Matrix& x, const Predictor& model, void* out, Executor& executor) {
  const BlockPredictor<T> predictors(x, model);
  const Index outputs = std::ssize(model.intercept);
  const int task_count = executor.choose_task_count(x.rows() * x.estimate_row_cycles(outputs));
  std::atomic<bool> is_finite = true;
  executor.run(task_count, [&](int task_index) {
    const std::unique_ptr<Block> block = x.make_block();
    Buffer<double> z(std::max<Index>(outputs, 2) * kBlockRows);
    for_each_row_block(Batch::all(x.rows()), task_index, task_count, x.get_block_row_count(outputs), executor,
                       [&](Index first, const RowIndices& rows) {
                         block->load(rows);
                         if (!predictors.compute(*block, first, rows.count, z.data())) is_finite = false;
                         model.response.write(z.data(), outputs, first, rows.count, out);
                       });
  });
  if (is_finite) return;
  x.check(executor);
  throw std::invalid_argument(
      "the model's coefficients are not finite, or so large that X times them overflows");
}

}  // namespace

void predict(const Matrix& x, const Predictor& model, void* out, Executor& executor) {
  // Sparse indices must be validated before use. A non-finite dense value is detected in its row's
  // predictors.
  if (x.is_sparse()) x.check(executor);
  model.single_precision ? predict_as<float>(x, model, out, executor)
                         : predict_as<double>(x, model, out, executor);
}

}  // namespace fastsgd
