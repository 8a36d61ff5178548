#include "parallel/executor.hpp"

#include <ctime>
#include <semaphore>

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#endif

namespace fastsgd {
namespace {

struct Canceled {};

constexpr std::chrono::milliseconds kPollInterval{50};

double read_clock_seconds(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

// When other thread pools or processes occupy the cores, OpenMP's threads wait whole time slices for each
// other. So after a parallel region has been slower than one thread, the caller temporarily runs all tasks
// serially. The results are bitwise identical.
struct ContentionMonitor {
  static constexpr double kMinDelaySeconds = 3e-4;  // a shorter delay causes no serial period
  static constexpr double kMaxSerialSeconds = 0.2;
  static constexpr double kBackoffPerLostSecond = 2000;
  static constexpr double kMaxLostSeconds = 0.02;

  void record_region(double start, double end, double cpu_seconds) {
    const double delay_seconds = end - start - cpu_seconds;
    lost_seconds = std::max(0.0, lost_seconds + delay_seconds);
    if (delay_seconds > kMinDelaySeconds)
      serial_until =
          end + std::min(delay_seconds * (1 + kBackoffPerLostSecond * lost_seconds), kMaxSerialSeconds);
    lost_seconds = std::min(lost_seconds, kMaxLostSeconds);
  }

  double lost_seconds = 0;  // lost to threading, minus the seconds saved since
  double serial_until = 0;
};

int resolve_thread_count([[maybe_unused]] int requested_count) {
#ifdef _OPENMP
  return requested_count > 0 ? requested_count : std::min(omp_get_max_threads(), omp_get_num_procs());
#else
  return 1;
#endif
}

}  // namespace

Executor::Executor(int thread_count, std::function<void()> poll)
    : thread_count_(resolve_thread_count(thread_count)), poll_(std::move(poll)) {}

void Executor::check_cancellation() {
  if (parent_) return parent_->check_cancellation();
  if (is_canceled_.load(std::memory_order_relaxed)) throw Canceled{};
  if (deadline_ < kInfinity && read_clock_seconds(CLOCK_MONOTONIC) > deadline_) throw Timeout{};
  if (!poll_ || std::this_thread::get_id() != owner_thread_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_poll_ < kPollInterval) return;
  last_poll_ = now;
  poll_();
}

void Executor::set_timeout(double timeout_seconds) {
  deadline_ = read_clock_seconds(CLOCK_MONOTONIC) + timeout_seconds;
}

void Executor::run_threaded(int task_count, const std::function<void(int)>& task) {
  thread_local ContentionMonitor contention;
  const double start = read_clock_seconds(CLOCK_MONOTONIC);
  if (start < contention.serial_until) {
    for (int task_index = 0; task_index < task_count; ++task_index) task(task_index);
    return;
  }
  std::vector<std::exception_ptr> errors(task_count);
  double cpu_seconds = 0;
  // Always request all threads: libgomp terminates those that a smaller parallel region leaves idle.
#pragma omp parallel for num_threads(thread_count_) schedule(static, 1) reduction(+ : cpu_seconds)
  for (int task_index = 0; task_index < task_count; ++task_index) {
    const double cpu_start = read_clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    try {
      task(task_index);
    } catch (const Canceled&) {
    } catch (...) {
      errors[task_index] = std::current_exception();
      is_canceled_ = true;
    }
    cpu_seconds += read_clock_seconds(CLOCK_THREAD_CPUTIME_ID) - cpu_start;
  }
  contention.record_region(start, read_clock_seconds(CLOCK_MONOTONIC), cpu_seconds);
  is_canceled_ = false;
  for (const auto& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

void Executor::run_jobs(Index job_count, const std::function<void(Index)>& job) {
  std::atomic<Index> next_index = 0, remaining_count = job_count;
  std::binary_semaphore is_finished(0);
  run(std::clamp<Index>(job_count, 1, thread_count_), [&](int task_index) {
    for (Index index; (index = next_index++) < job_count;) {
      job(index);
      if (--remaining_count == 0) is_finished.release();
    }
    // Only the calling thread can poll, so it does while it waits for the others.
    while (task_index == 0 && remaining_count > 0 && !is_finished.try_acquire_for(kPollInterval / 5))
      check_cancellation();
  });
}

void Executor::make_fork_safe() {
  // A child process inherits libgomp's pool without its threads, and would deadlock waiting for them.
#if defined(_OPENMP) && !defined(__clang__)
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
}

}  // namespace fastsgd
