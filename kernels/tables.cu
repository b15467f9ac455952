// Contingency tables from supports, by inclusion and exclusion, and their sums of a cell function.

// LANES lanes rebuild one set's table: a whole warp would idle on the 16 cells of four binary variables.
// The whole warp must call it, and a group with no set left gets 0 cells. `members` is [member][set] and `choose` is
// [size][item].
template <int K, int LANES>
__device__ __forceinline__ unsigned rebuild(
    const int* members, int n_sets, int s, const int* first_item, const i64* choose, int choose_width,
    const i64* smaller, const i64* starts, const i64* block, i64 first_rank, i64* table) {
    const int lane = threadIdx.x % LANES;
    unsigned first[K], arity[K], cells = s < n_sets;
#pragma unroll
    for (int i = 0; i < K; ++i) {
        const int v = members[(i64)i * n_sets + min(s, n_sets - 1)];
        first[i] = first_item[v], arity[i] = first_item[v + 1] - first[i] + 1, cells *= arity[i];
    }
    for (unsigned cell = lane; cell < cells; cell += LANES) {  // state 0 stands for "any state" here
        unsigned order = 0, rest = cell;
        i64 rank = 0;
#pragma unroll
        for (int i = 0; i < K; rest /= arity[i++])
            if (rest % arity[i]) rank += choose[++order * choose_width + first[i] + rest % arity[i] - 1];
        table[cell] = order == K ? block[rank - first_rank] : smaller[starts[order] + rank];
    }
    unsigned stride = 1;
#pragma unroll
    for (int i = 0; i < K; stride *= arity[i++]) {
        __syncwarp();
        for (unsigned line = lane; line < cells / arity[i]; line += LANES) {
            i64* any = table + line / stride * stride * arity[i] + line % stride;
            i64 others = 0;
            for (unsigned state = 1; state < arity[i]; ++state) others += any[state * stride];
            *any -= others;
        }
    }
    __syncwarp();
    return cells;
}

// Each group has room for most_cells counts, in `spill` if that is given and in shared memory if not.
template <int K, int LANES>
__global__ void gpubn_sum_supports(
    const int* members, int n_sets, const int* first_item, const i64* choose, int choose_width,
    const i64* smaller, const i64* starts, const i64* block, i64 first_rank, int most_cells, i64* spill,
    const double* priors, int term, double unit, double scale, i64* sums) {
    extern __shared__ i64 tables[];
    const int lane = threadIdx.x % LANES, group = threadIdx.x / LANES, groups = blockDim.x / LANES;
    i64* table = (spill ? spill + (i64)blockIdx.x * groups * most_cells : tables) + (i64)group * most_cells;
    for (int leader = blockIdx.x * groups; leader < n_sets; leader += gridDim.x * groups) {
        const int s = leader + group;
        const unsigned cells = rebuild<K, LANES>(members, n_sets, s, first_item, choose, choose_width, smaller, starts,
                                                 block, first_rank, table);
        i64 sum = 0;
        for (unsigned cell = lane; cell < cells; cell += LANES) sum += cell_term(table[cell], priors[s], term, unit, scale);
        sum = group_sum<LANES>(sum);
        if (lane == 0 && s < n_sets) sums[s] = sum;
    }
}

// Each set's table, from its place in `begins`.
template <int K, int LANES>
__global__ void gpubn_rebuild_tables(
    const int* members, int n_sets, const int* first_item, const i64* choose, int choose_width,
    const i64* smaller, const i64* starts, const i64* block, i64 first_rank, const i64* begins, i64* tables) {
    const int s = blockIdx.x * (blockDim.x / LANES) + threadIdx.x / LANES;
    rebuild<K, LANES>(members, n_sets, s, first_item, choose, choose_width, smaller, starts, block, first_rank,
                      tables + begins[min(s, n_sets)]);
}
