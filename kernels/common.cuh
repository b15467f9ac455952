// Put in front of every other source. NVRTC has no standard headers.

typedef long long i64;
typedef unsigned long long u64;

// What a cell adds to its table's sum, rounded to an integer so that the order of adding does not matter.
// The numbers of the terms are those of Term in backends/base.py.
__device__ __forceinline__ i64 cell_term(i64 count, double prior, int term, double unit, double scale) {
    if (count == 0) return 0;
    const double n = count * unit;
    return llrint((term == 0 ? n * log(n) : term == 1 ? lgamma(n + prior) - lgamma(prior) : fmin(n, 1.0)) * scale);
}

// The sum over each aligned group of LANES lanes, in the group's first lane. The whole warp must call it.
template <int LANES, typename Number>
__device__ __forceinline__ Number group_sum(Number value) {
#pragma unroll
    for (int step = LANES / 2; step; step /= 2) value += __shfl_down_sync(~0u, value, step);
    return value;
}
