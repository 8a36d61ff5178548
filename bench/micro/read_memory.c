// The baseline of the kernel benchmark: a threaded, vectorized sum that is bound by memory bandwidth.
double read_memory(const double* values, long count, int threads) {
  double total = 0;
#pragma omp parallel for simd reduction(+ : total) num_threads(threads)
  for (long i = 0; i < count; ++i) total += values[i];
  return total;
}
