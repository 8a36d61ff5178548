#pragma once

#include <array>

#include "base/types.hpp"

namespace fastsgd {

// One row of the history. Python reads it as an array, whose columns kHistoryColumns names.
struct Record {
  double epoch, evaluations, seconds, objective, batch_size, step_size, gradient_norm, noise, validation;
};
inline constexpr std::array kHistoryColumns = {"epoch",         "evaluations", "seconds",
                                               "objective",     "batch_size",  "step_size",
                                               "gradient_norm", "noise",       "validation"};
static_assert(sizeof(Record) == kHistoryColumns.size() * sizeof(double));

// Keeps every stride-th record, and doubles the stride when it is full.
class History {
 public:
  bool keeps_next_record() const { return step_count_ % stride_ == 0; }
  void add(const Record& record) {
    if (keeps_next_record()) records_.push_back(record);
    is_last_kept_ = keeps_next_record();
    ++step_count_;
    if (records_.size() <= kMaxRecords) return;
    for (size_t i = 0; 2 * i < records_.size(); ++i) records_[i] = records_[2 * i];
    records_.resize(kMaxRecords / 2 + 1);
    stride_ *= 2;
  }
  std::vector<Record> finish(const Record& last) {
    if (is_last_kept_) records_.pop_back();
    records_.push_back(last);
    return std::move(records_);
  }

 private:
  static constexpr size_t kMaxRecords = 1000;
  std::vector<Record> records_;
  Index step_count_ = 0;
  Index stride_ = 1;
  bool is_last_kept_ = false;
};

}  // namespace fastsgd
