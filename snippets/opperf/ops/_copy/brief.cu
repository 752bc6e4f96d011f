// Copies in as few instructions as can be, which small arrays need most. Offsets count words.
#include "offsets.cuh"
#include "vector.cuh"

// A word a thread, between any two views. Of each pair of offsets, a is in src and b in dst.
template <typename Word, typename Shape>
__global__ void copy_words(void* __restrict__ dst, const void* __restrict__ src, Shape shape) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= shape.size) return;
    const Offsets at = shape.locate(i);
    static_cast<Word*>(dst)[at.b] = static_cast<const Word*>(src)[at.a];
}

// In src each matrix has `height` rows of `width` words, and in dst it is transposed. The other four are strides.
struct Stack {
    unsigned width, height;
    int src_row, dst_row, src_matrix, dst_matrix;
};

// A block turns a tile of TY rows by TX words. It reads VX words at once, and writes VY. The grid has an axis for each
// of the stack's, so nothing is divided.
template <typename Word, int VX, int VY, int TX, int TY, int THREADS>
__global__ void __launch_bounds__(THREADS) copy_stack(void* __restrict__ dst, const void* __restrict__ src, Stack stack) {
    constexpr int READS = TX * TY / VX / THREADS, WRITES = TX * TY / VY / THREADS;
    __shared__ Word tile[TY][TX + (sizeof(Word) < 4 ? 4 / sizeof(Word) : 1)];  // padded by a bank
    const unsigned left = blockIdx.y * TX, top = blockIdx.x * TY;

    const unsigned x = threadIdx.x % (TX / VX) * VX, y = threadIdx.x / (TX / VX);
    Vector<Word, VX> words[READS];
#pragma unroll
    for (int i = 0; i < READS; ++i) {  // past an edge a thread rereads the last row or column
        const unsigned row = min(top + y + i * (TY / READS), stack.height - 1), column = min(left + x, stack.width - VX);
        words[i] = load_vector<VX>(static_cast<const Word*>(src) + int(blockIdx.z * stack.src_matrix + row * stack.src_row + column));
    }
#pragma unroll
    for (int i = 0; i < READS; ++i)
#pragma unroll
        for (int k = 0; k < VX; ++k) tile[y + i * (TY / READS)][x + k] = words[i][k];
    __syncthreads();

    const unsigned down = threadIdx.x % (TY / VY) * VY, across = threadIdx.x / (TY / VY);
    if (top + down >= stack.height) return;
#pragma unroll
    for (int i = 0; i < WRITES; ++i) {
        const unsigned column = across + i * (TX / WRITES);
        Vector<Word, VY> turned;
#pragma unroll
        for (int k = 0; k < VY; ++k) turned[k] = tile[down + k][column];
        const int at = blockIdx.z * stack.dst_matrix + (left + column) * stack.dst_row + top + down;
        if (left + column < stack.width) store_vector(static_cast<Word*>(dst) + at, turned);
    }
}
