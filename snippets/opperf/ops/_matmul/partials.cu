#include "activation.cuh"
#include "columns.cuh"
#include "early.cuh"

// Adds up the parts of a split k, in a fixed order. `size` counts vectors of N. A block is 2^width_bits of them wide, and
// the threads below each other share the parts. With an EPILOGUE, N divides the rows of `n`, and the sums get their bias,
// which may be null, and their activation.
template <typename T, int N, bool EPILOGUE, typename Activation>
__global__ void __launch_bounds__(256, 2)
    matmul_add_partials(const float* partials, T* out, long long size, int splits, unsigned width_bits, const T* bias,
                        long long n) {
    const unsigned width = 1u << width_bits, row = threadIdx.x >> width_bits;
    const long long i = (long long)blockIdx.x * width + (threadIdx.x & (width - 1));
    Vector<float, N> sums = {};
    const long long column = EPILOGUE ? i * N % n : 0;
    wait_for_previous_kernel();
    if (EPILOGUE && bias && row == 0) sums = to_float(load_vector<N>(bias + column));
#pragma unroll 4
    for (int split = row; split < splits; split += blockDim.x >> width_bits) {
        const auto part = load_vector<N>(partials + (split * size + min(i, size - 1)) * N);
#pragma unroll
        for (int k = 0; k < N; ++k) sums[k] += part[k];
    }
    sums = column_reduce(sums, Sum(), width);
#pragma unroll
    for (int k = 0; k < N; ++k) sums[k] = Activation()(sums[k]);
    if (row == 0 && i < size) store_vector(out + i * N, from_float<T>(sums));
}
