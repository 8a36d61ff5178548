#pragma once

#include "data/batch.hpp"
#include "data/matrix.hpp"

namespace fastsgd {

// Calls visit(position, rows) for each run of up to `max_row_count` rows in one task's range of the batch.
template <class Visit>
void for_each_row_block(const Batch& batch, int task_index, int task_count, Index max_row_count,
                        Executor& executor, Visit&& visit) {
  const Index end = get_task_begin(batch.size(), task_index + 1, task_count);
  const bool consecutive = batch.is_full();
  Index index[2 * kBlockRows];
  Index position = get_task_begin(batch.size(), task_index, task_count);
  for (Index block_index = 0; position < end; ++block_index) {
    const Index count = std::min(max_row_count, end - position),
                lookahead_count = std::min(max_row_count, end - position - count);
    if (consecutive || block_index == 0) {
      batch.get_row_indices(position, count, index);
    } else {
      std::copy_n(index + max_row_count, count, index);
    }
    if (!consecutive) batch.get_row_indices(position + count, lookahead_count, index + count);
    visit(position, RowIndices{index, count, lookahead_count, consecutive});
    position += count;
    if (block_index % 16 == 0) executor.check_cancellation();
  }
}

}  // namespace fastsgd
