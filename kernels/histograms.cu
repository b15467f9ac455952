// Counting row by row, for arbitrary sets. `codes` is [column][row], and a set is `width` columns, padded with -1.
// `counts` is null if every row counts once.

constexpr int ROWS_AT_ONCE = 8;  // loads in flight for each thread

__device__ __forceinline__ void add_count(unsigned* at, i64 count) { atomicAdd(at, (unsigned)count); }

// In two halves with a carry, because a 64-bit add in shared memory is a loop of compare-and-swap.
__device__ __forceinline__ void add_count(u64* at, i64 count) {
    const unsigned low = count, before = atomicAdd((unsigned*)at, low);
    const unsigned high = (count >> 32) + (before + low < before);
    if (high) atomicAdd((unsigned*)at + 1, high);
}

// Add to a dense table, whose last column moves fastest, the rows that fall to one of `threads` threads.
template <typename Code, typename Count>
__device__ __forceinline__ void add_rows(const Code* codes, const i64* counts, i64 rows, const int* arity,
                                         const int* set, int width, i64 thread, i64 threads, Count* table) {
    for (i64 first = thread; first < rows; first += threads * ROWS_AT_ONCE) {
        unsigned cell[ROWS_AT_ONCE] = {};
        for (int i = 0; i < width; ++i) {
            if (set[i] < 0) continue;
            const Code* column = codes + set[i] * rows;
            const unsigned states = arity[set[i]];
#pragma unroll
            for (int j = 0; j < ROWS_AT_ONCE; ++j)
                if (first + j * threads < rows) cell[j] = cell[j] * states + column[first + j * threads];
        }
#pragma unroll
        for (int j = 0; j < ROWS_AT_ONCE; ++j)
            if (first + j * threads < rows) add_count(table + cell[j], counts ? counts[first + j * threads] : 1);
    }
}

__device__ __forceinline__ void add_to_sum(i64 part, i64* sum) {
    part = group_sum<32>(part);
    if (threadIdx.x % 32 == 0) atomicAdd((u64*)sum, (u64)part);
}

// A column of the grid fills one set's table, which starts as zeros. Tables of up to `room` cells are first counted in
// shared memory.
template <typename Code, typename Count>
__global__ void gpubn_tables(const Code* codes, const i64* counts, i64 rows, const int* arity, const int* sets,
                             int width, const i64* starts, int room, u64* tables) {
    extern __shared__ u64 memory[];
    Count* own = (Count*)memory;
    const int* set = sets + (i64)blockIdx.x * width;
    u64* table = tables + starts[blockIdx.x];
    const i64 cells = starts[blockIdx.x + 1] - starts[blockIdx.x];
    const i64 thread = (i64)blockIdx.y * blockDim.x + threadIdx.x, threads = (i64)gridDim.y * blockDim.x;
    if (cells > room) return add_rows(codes, counts, rows, arity, set, width, thread, threads, table);
    for (int cell = threadIdx.x; cell < cells; cell += blockDim.x) own[cell] = 0;
    __syncthreads();
    add_rows(codes, counts, rows, arity, set, width, thread, threads, own);
    __syncthreads();
    for (int cell = threadIdx.x; cell < cells; cell += blockDim.x)
        if (own[cell]) atomicAdd(table + cell, (u64)own[cell]);
}

// A block counts one set in shared memory. `sums` starts as zeros.
template <typename Code, typename Count>
__global__ void gpubn_sum_dense(const Code* codes, const i64* counts, i64 rows, const int* arity, const int* sets,
                                int width, const double* priors, int term, double unit, double scale, i64* sums) {
    extern __shared__ u64 memory[];
    Count* table = (Count*)memory;
    const int* set = sets + (i64)blockIdx.x * width;
    int cells = 1;
    for (int i = 0; i < width; ++i) cells *= set[i] < 0 ? 1 : arity[set[i]];
    for (int cell = threadIdx.x; cell < cells; cell += blockDim.x) table[cell] = 0;
    __syncthreads();
    add_rows(codes, counts, rows, arity, set, width, threadIdx.x, blockDim.x, table);
    __syncthreads();
    i64 sum = 0;
    for (int cell = threadIdx.x; cell < cells; cell += blockDim.x) sum += cell_term(table[cell], priors[blockIdx.x], term, unit, scale);
    add_to_sum(sum, sums + blockIdx.x);
}

// The slot of a row's cell in a hash table. A slot holds 1 + a row of its cell, and rows are compared code by code: no
// key can overflow or collide. `slots` is a power of two above the cells that occur, and `examples` starts as zeros.
template <typename Code>
__device__ __forceinline__ i64 find_slot(const Code* codes, i64 rows, i64 row, const int* set, int width, i64 slots,
                                         unsigned* examples) {
    u64 hash = 0;
    for (int i = 0; i < width; ++i)
        if (set[i] >= 0) hash = ((hash ^ hash >> 29) + codes[set[i] * rows + row] + 1) * 0x9E3779B97F4A7C15ull;
    for (i64 slot = hash >> 32 & (slots - 1);; slot = (slot + 1) & (slots - 1)) {
        const unsigned example = atomicCAS(examples + slot, 0u, (unsigned)row + 1);
        if (!example) return slot;
        int i = 0;
        while (i < width && (set[i] < 0 || codes[set[i] * rows + row] == codes[set[i] * rows + example - 1])) ++i;
        if (i == width) return slot;
    }
}

// A column of the grid numbers one set's cells, each by the row that stands for it.
template <typename Code>
__global__ void gpubn_cell_numbers(const Code* codes, i64 rows, const int* sets, int width, i64 slots,
                                   unsigned* examples, unsigned* numbers) {
    const int* set = sets + (i64)blockIdx.x * width;
    examples += blockIdx.x * slots;
    for (i64 row = (i64)blockIdx.y * blockDim.x + threadIdx.x; row < rows; row += (i64)gridDim.y * blockDim.x) {
        unsigned* example = examples + find_slot(codes, rows, row, set, width, slots, examples);
        numbers[blockIdx.x * rows + row] = atomicAdd(example, 0u) - 1;  // a plain load could see a stale cache
    }
}

// A block counts one set after another in a hash table of its own, so memory follows the rows and not the cells.
// `totals` and `sums` start as zeros.
template <typename Code>
__global__ void gpubn_sum_sparse(const Code* codes, const i64* counts, i64 rows, const int* sets, int n_sets, int width,
                                 const double* priors, i64 slots, unsigned* examples, u64* totals,
                                 int term, double unit, double scale, i64* sums) {
    examples += blockIdx.x * slots, totals += blockIdx.x * slots;
    for (int s = blockIdx.x; s < n_sets; s += gridDim.x) {
        const int* set = sets + (i64)s * width;
        for (i64 row = threadIdx.x; row < rows; row += blockDim.x)
            atomicAdd(totals + find_slot(codes, rows, row, set, width, slots, examples), (u64)(counts ? counts[row] : 1));
        __syncthreads();
        i64 sum = 0;
        for (i64 slot = threadIdx.x; slot < slots; slot += blockDim.x) {
            sum += cell_term(totals[slot], priors[s], term, unit, scale);
            examples[slot] = 0, totals[slot] = 0;
        }
        add_to_sum(sum, sums + s);
        __syncthreads();
    }
}
