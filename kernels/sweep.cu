// The sweep of the order graph. A block of threads owns the 1,024 sets of placed variables that share their high bits.
// A variable's families are sorted cheapest first, so a table of best parents holds ranks and merges by min.

constexpr int LOW = 10, BLOCK = 1 << LOW;
constexpr i64 NEVER = 1ll << 61;

// The least rank among the lanes that offer some of this lane's parents and no others.
__device__ __forceinline__ int least_over_lanes(int rank, int flip) {
#pragma unroll
    for (int bit = 1; bit < 32; bit *= 2) rank = min(rank, __shfl_sync(~0u, rank, (threadIdx.x & 31 & ~bit) | (flip & bit)));
    return rank;
}

// The best of the families from `first` to `stop` that this thread's set allows. The last has no parents.
__device__ __forceinline__ int best_family(const int2* parents, int first, int stop, int high, int flip, int (&table)[32][33]) {
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    table[warp][lane] = stop - 1;
    __syncthreads();
    for (int family = first + threadIdx.x; family < stop; family += BLOCK) {
        const int2 bits = parents[family];  // low and high
        const int at = (bits.x ^ flip) & (BLOCK - 1);
        if (!(bits.y & ~(high ^ flip))) atomicMin(&table[at / 32][at % 32], family);
    }
    __syncthreads();
    table[lane][warp] = least_over_lanes(table[lane][warp], flip);
    __syncthreads();
    return least_over_lanes(table[warp][lane], flip);
}

__global__ void __launch_bounds__(BLOCK) gpubn_sweep(
    const int* highs, const int* slot, const int* start, const int2* parents, const i64* cost, int n, int flip, i64* total) {
    __shared__ int table[32][33];
    __shared__ i64 block[BLOCK];
    const int high = highs[blockIdx.x], low = threadIdx.x, unplaced = ((1 << (n - LOW)) - 1) & ~high;
    i64 best = unplaced || low < BLOCK - 1 ? NEVER : 0, step[LOW];
    for (int rest = unplaced; rest; rest &= rest - 1) {
        const int v = LOW + __ffs(rest) - 1;
        const i64 after = total[(i64)slot[high | (rest & -rest)] << LOW | low];
        best = min(best, after + cost[best_family(parents, start[v], start[v + 1], high, flip, table)]);
    }
#pragma unroll
    for (int v = 0; v < LOW; ++v) step[v] = cost[best_family(parents, start[v], start[v + 1], high, flip, table)];
    for (int size = LOW; size >= 0; --size) {
        if (__popc(low) == size) {
#pragma unroll
            for (int v = 0; v < LOW; ++v)
                if (!(low >> v & 1)) best = min(best, block[low | 1 << v] + step[v]);
            block[low] = best;
        }
        __syncthreads();
    }
    total[(i64)slot[high] << LOW | low] = best;
}
