#include "data/row_products.hpp"

#include <numeric>

namespace fastsgd {

// Each group of rows is used as coefficients in a pass over that group and the rows after it.
void compute_row_products(Dataset& data, const Array& metric, Eigen::Ref<ColMajorMatrix> products) {
  const Matrix& x = data.matrix();
  const Index n = x.rows(), group_size = x.is_sparse() ? 1 : 24;
  const CoefficientLayout layout = x.layout(group_size);
  std::vector<Index> all_rows(n);
  std::iota(all_rows.begin(), all_rows.end(), 0);
  const int task_count = data.executor().choose_task_count(0.25 * n * n * x.entries_per_row());
  data.executor().run(task_count, [&](int task_index) {
    Buffer<double> w, z(group_size * kBlockRows);
    w.assign_zeros(layout.size);
    const std::unique_ptr<Block> group_block = x.make_block(), pass_block = x.make_block();
    for (Index first = task_index * group_size; first < n; first += task_count * group_size) {
      const Index count = std::min(group_size, n - first);
      group_block->load({&all_rows[first], count, 0, true});
      const auto set_coefficients = [&](double factor) {
        if (x.is_sparse()) {
          const SparseRow row = group_block->entries(0);
          for (Index e = 0; e < row.size; ++e)
            w[row.columns[e]] = factor * row.values[e] * metric[row.columns[e]];
        }
        for (Index k = 0; k < count && !x.is_sparse() && factor != 0; ++k) {
          w.array().segment(k * layout.output_stride, x.columns()) =
              metric * Eigen::Map<const Array>(group_block->entries(k).values, x.columns());
        }
      };
      set_coefficients(1);
      for (Index i = first, step = x.get_block_row_count(group_size); i < n; i += step) {
        const Index row_count = std::min(step, n - i);
        pass_block->load({&all_rows[i], row_count, 0, true});
        pass_block->multiply(w.data(), count, z.data(), kBlockRows);
        for (Index k = 0; k < count; ++k) std::copy_n(&z[k * kBlockRows], row_count, &products(i, first + k));
      }
      set_coefficients(0);
      data.executor().check_cancellation();
    }
  });
}

void copy_columns(Dataset& data, std::span<const Index> columns, Eigen::Ref<RowMajorMatrix> out) {
  Buffer<double> row;
  row.assign_zeros(data.matrix().layout(1).size);
  const double plus = 1, minus = -1;
  data.for_each_block(Batch::all(data.rows()), 0, 1, 1,
                      [&](Block& block, Index first, const RowIndices& rows) {
                        for (Index i = 0; i < rows.count && !columns.empty(); ++i) {
                          block.add_row(i, &plus, 1, row.data());
                          out.row(first + i).head(columns.size()) = row.array()(columns);
                          block.add_row(i, &minus, 1, row.data());
                        }
                      });
}

}  // namespace fastsgd
