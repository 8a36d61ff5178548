#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

#include "base/types.hpp"

namespace fastsgd {

// Thrown by Executor::check_cancellation() after the deadline.
struct Timeout {};

// The threads of one call. Work is split into tasks by its size alone and partial results are summed in task
// order, so results depend on the thread count but not on timing.
class Executor {
 public:
  // A `thread_count` of 0 uses OpenMP's limit. `poll` runs periodically on the calling thread, and throws to
  // cancel.
  explicit Executor(int thread_count, std::function<void()> poll = {});

  // One thread, for a task of `parent`, whose cancellation and deadline it follows.
  explicit Executor(Executor* parent) : thread_count_(1), parent_(parent) {}

  int threads() const { return thread_count_; }

  // The number of parallel tasks for a workload of `cycles` CPU cycles.
  int choose_task_count(double cycles) const {
    return static_cast<int>(std::clamp(cycles / kMinTaskCycles, 1.0, 1.0 * thread_count_));
  }

  // Calls task(task_index) for each index, and rethrows the exception of the first task that failed.
  template <class Task>
  void run(Index task_count, Task&& task) {
    task_count == 1 ? task(0) : run_threaded(static_cast<int>(task_count), std::ref(task));
  }

  // Calls job(index) for each index, on whichever thread is free. The jobs must be independent, and may be
  // long.
  void run_jobs(Index job_count, const std::function<void(Index)>& job);

  // Throws if the call has been canceled or the deadline has passed. Long loops call it, from any thread.
  void check_cancellation();
  // Infinity removes the deadline.
  void set_timeout(double timeout_seconds);

  // Lets a child made by fork() start threads of its own.
  static void make_fork_safe();

 private:
  static constexpr double kMinTaskCycles = 6e4;

  void run_threaded(int task_count, const std::function<void(int)>& task);

  int thread_count_;
  Executor* parent_ = nullptr;
  std::function<void()> poll_;
  std::thread::id owner_thread_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point last_poll_ = std::chrono::steady_clock::now();
  double deadline_ = kInfinity;  // in seconds of the monotonic clock
  std::atomic<bool> is_canceled_ = false;
};

// Per-task sums, padded to separate cache lines.
class PartialSums {
 public:
  PartialSums(Index size, int task_count)
      : size_(size), sums_(Eigen::ArrayXXd::Zero(size + 16, task_count)) {}
  double* get_task_sums(int task_index) { return &sums_(0, task_index); }
  Array compute_total() const { return sums_.topRows(size_).rowwise().sum(); }

 private:
  Index size_;
  Eigen::ArrayXXd sums_;
};

// The first of `size` items that belongs to task `task_index`. Boundaries are multiples of the vector width.
constexpr Index get_task_begin(Index size, int task_index, int task_count) {
  return std::min(size, round_up(size * task_index / task_count, 8));
}

}  // namespace fastsgd
