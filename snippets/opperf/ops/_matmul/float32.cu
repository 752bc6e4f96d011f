// Products of float32 matrices, without tensor cores. Both operands are indexed (i, k) here: i is a row of a or a
// column of b. ALONG_K says which of the two indices runs along memory.
#include "activation.cuh"
#include "pack.cuh"

using Quad = Vector<float, 4>;

__device__ __forceinline__ int at_most(long long size, int limit) { return size < limit ? size : limit; }

// What a block or a thread needs of an operand: up to `most` values of i, from (first, start) on.
template <bool ALONG_K> struct Window {
    const float* origin;
    long long pitch;
    int width;

    __device__ Window(const float* data, long long pitch, long long size, long long first, int most, long long start)
        : origin(data + (ALONG_K ? first * pitch + start : start * pitch + first)), pitch(pitch),
          width(at_most(size - first, most)) {}

    // An i past the edge reads i = 0 again. That needs no branch, and spoils only sums that are never stored.
    __device__ const float* at(int i, int k) const {
        if (i >= width) i = 0;
        return origin + (ALONG_K ? i * pitch + k : k * pitch + i);
    }
    __device__ long long stride() const { return ALONG_K ? 1 : pitch; }  // from one k to the next
    __device__ bool cuts_a_quad() const { return !ALONG_K && width % 4; }

    // The quad at (i, k), one float at a time. From k = depth on it holds zeros.
    __device__ Quad load_padded(const float* from, int i, int k, int depth) const {
        const int count = ALONG_K ? depth - k : k < depth ? width - i : 0;
        Quad quad;
#pragma unroll
        for (int e = 0; e < 4; ++e) quad[e] = e < count ? from[e] : 0.0f;
        return quad;
    }
};

// Carries an operand's tiles of WIDTH × DEPTH, one after another, through registers into shared memory. There i always
// runs along memory, so that a thread gets four values for one k with one load.
template <bool ALONG_K, int WIDTH, int DEPTH, int THREADS> struct Carrier {
    static constexpr int ACROSS = (ALONG_K ? DEPTH : WIDTH) / 4, LINES = THREADS / ACROSS;  // what one round of quads covers
    static constexpr int QUADS = WIDTH * DEPTH / 4 / THREADS, FLOATS = WIDTH * DEPTH + 32;
    static_assert(THREADS % ACROSS == 0 && QUADS * THREADS * 4 == WIDTH * DEPTH, "the threads must share a tile evenly");

    // A gap after every fourth k gives each of the 32 threads that transpose together a bank of its own.
    static __device__ int place(int i, unsigned k) { return k * WIDTH + (ALONG_K ? k / 4 * (128 / DEPTH) : 0) + i; }
    static __device__ int along() { return threadIdx.x % ACROSS * 4; }
    static __device__ int line(int q) { return threadIdx.x / ACROSS + q * LINES; }
    static __device__ int i_of(int q) { return ALONG_K ? line(q) : along(); }
    static __device__ int k_of(int q) { return ALONG_K ? along() : line(q); }

    const Window<ALONG_K> window;
    const float* from[QUADS];
    Quad held[QUADS];

    __device__ Carrier(Window<ALONG_K> window) : window(window) {
#pragma unroll
        for (int q = 0; q < QUADS; ++q) from[q] = window.at(i_of(q), k_of(q));
    }

    // Starts to load the next tile, of which `depth` values of k exist.
    template <bool WHOLE> __device__ __forceinline__ void fetch(int depth) {
#pragma unroll
        for (int q = 0; q < QUADS; ++q) {
            held[q] = WHOLE ? load_vector<4>(from[q]) : window.load_padded(from[q], i_of(q), k_of(q), depth);
            from[q] += DEPTH * window.stride();
        }
    }

    __device__ __forceinline__ void deliver(float* tile) const {
        tile += place(i_of(0), k_of(0));
#pragma unroll
        for (int q = 0; q < QUADS; ++q) {
            if constexpr (ALONG_K) {
#pragma unroll
                for (int e = 0; e < 4; ++e) tile[e * WIDTH + q * LINES] = held[q][e];
            } else {
                store_vector(tile + q * LINES * WIDTH, held[q]);
            }
        }
    }
};

constexpr int BAND = 8;  // rows of tiles that the grid walks together, so that a wave's operands stay in L2

// A block computes ROWS × COLUMNS of out, and each of its threads TM × TN, for `depth` values of k. blockIdx.y
// is the split of k, and each split has an out of its own. With an EPILOGUE the sums get their bias, which may be null,
// and their activation.
template <int ROWS, int COLUMNS, int DEPTH, int TM, int TN, int BLOCKS, bool A_ALONG_K, bool B_ALONG_K, bool EPILOGUE,
          typename Activation>
__global__ void __launch_bounds__(ROWS / TM * COLUMNS / TN, BLOCKS)
    matmul_register_tiles(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ out, long long m,
                          long long n, long long k, long long a_pitch, long long b_pitch, int depth, const float* bias) {
    constexpr int THREADS = ROWS / TM * COLUMNS / TN;
    using A = Carrier<A_ALONG_K, ROWS, DEPTH, THREADS>;
    using B = Carrier<B_ALONG_K, COLUMNS, DEPTH, THREADS>;
    constexpr int STAGE = A::FLOATS + B::FLOATS;
    extern __shared__ Quad shared[];
    float* const stages = reinterpret_cast<float*>(shared);

    const unsigned down = (m + ROWS - 1) / ROWS, across = (n + COLUMNS - 1) / COLUMNS;
    const unsigned band = blockIdx.x / across / BAND * BAND, height = min(down - band, unsigned(BAND));
    const unsigned in_band = blockIdx.x - band * across;
    const long long top = (long long)(band + in_band % height) * ROWS, left = (long long)(in_band / height) * COLUMNS;
    const long long start = (long long)blockIdx.y * depth;
    A from_a({a, a_pitch, m, top, ROWS, start});
    B from_b({b, b_pitch, n, left, COLUMNS, start});
    const bool ragged = from_a.window.cuts_a_quad() || from_b.window.cuts_a_quad();
    const auto fetch = [&](int rest) {
        if (rest >= DEPTH && !ragged) from_a.template fetch<true>(rest), from_b.template fetch<true>(rest);
        else if (rest > 0) from_a.template fetch<false>(rest), from_b.template fetch<false>(rest);
    };

    // 32 threads stand in 4 rows of 8, and each has quads 16 rows and 32 columns apart. Lanes that differ in bit 0
    // share their rows, and in bit 1 their columns: shared memory serves such pairs of 16-byte loads as one.
    constexpr int WARPS_ACROSS = COLUMNS / (8 * TN);
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int row = warp / WARPS_ACROSS * 4 * TM + (lane / 16 * 2 + lane / 2 % 2) * 4;
    const int column = warp % WARPS_ACROSS * 8 * TN + (lane / 4 % 4 * 2 + lane % 2) * 4;

    // Double buffering at both levels: two stages in shared memory, and two turns of values in registers.
    Quad a_values[2][TM / 4], b_values[2][TN / 4];
    const float *a_tile = stages + row, *b_tile = stages + A::FLOATS + column;
    const auto read = [&](int step, int turn) {
#pragma unroll
        for (int q = 0; q < TM / 4; ++q) a_values[turn][q] = load_vector<4>(a_tile + A::place(16 * q, step));
#pragma unroll
        for (int q = 0; q < TN / 4; ++q) b_values[turn][q] = load_vector<4>(b_tile + B::place(32 * q, step));
    };
    const auto publish = [&](float* stage) {
        from_a.deliver(stage), from_b.deliver(stage + A::FLOATS);
        __syncthreads();
    };

    float sums[TM][TN] = {};
    const auto multiply = [&](int turn) {
#pragma unroll
        for (int i = 0; i < TM; ++i)
#pragma unroll
            for (int z = 0; z < TN; ++z) {
                const int j = i % 2 ? TN - 1 - z : z;  // to and fro: each product has a factor of the one before
                sums[i][j] = fmaf(a_values[turn][i / 4][i % 4], b_values[turn][j / 4][j % 4], sums[i][j]);
            }
    };
    int rest = at_most(k - start, depth), stage = 0;
    fetch(rest);
    publish(stages);
    read(0, 0);
    do {
        fetch(rest -= DEPTH);
#pragma unroll
        for (int step = 0; step < DEPTH - 2; step += 2) {
            read(step + 1, 1);
            multiply(0);
            read(step + 2, 0);
            multiply(1);
        }
        read(DEPTH - 1, 1);
        multiply(0);
        const int shift = stage ? -STAGE : STAGE;
        stage += shift, a_tile += shift, b_tile += shift;
        publish(stages + stage);
        read(0, 0);
        multiply(1);
    } while (rest > 0);

    out += (blockIdx.y * m + top + row) * n + left + column;
    const int rows = from_a.window.width - row, columns = from_b.window.width - column;
    if constexpr (EPILOGUE) {
#pragma unroll
        for (int j = 0; j < TN; ++j) {
            const int right = j / 4 * 32 + j % 4;
            const float shift = bias && right < columns ? bias[left + column + right] : 0.0f;
#pragma unroll
            for (int i = 0; i < TM; ++i) sums[i][j] = Activation()(sums[i][j] + shift);
        }
    }
    const auto write = [&](bool wide) {
#pragma unroll
        for (int i = 0; i < TM; ++i) {
            const int below = i / 4 * 16 + i % 4;
#pragma unroll
            for (int q = 0; q < TN / 4; ++q) {
                float* const to = out + below * n + 32 * q;
                const int count = below < rows ? columns - 32 * q : 0;
                Quad quad;
#pragma unroll
                for (int e = 0; e < 4; ++e) {
                    // A wide store needs four neighbouring registers. Adding 0 copies a sum there, so that in the loop
                    // the compiler is free to keep it in another register bank than its factor.
                    quad[e] = sums[i][4 * q + e] + 0.0f;
                    if (!wide && e < count) to[e] = quad[e];
                }
                if (wide && count > 0) store_pack(to, same_bits<Pack<float>>(quad));
            }
        }
    };
    if (n % 4 == 0) write(true);
    else write(false);
}

constexpr int STREAM_THREADS = 256;

// x has at most ROWS values of i, so each element of w is used at once and never again. A thread takes four values
// of w's i, and shares their k with the others of its team of 2^log_team threads. out's strides are free, so that x may
// be either operand.
template <int ROWS, bool X_ALONG_K, bool W_ALONG_K>
__global__ void __launch_bounds__(STREAM_THREADS, 2)
    matmul_streamed(const float* __restrict__ x, const float* __restrict__ w, float* __restrict__ out, int m, long long n,
                    long long k, long long x_pitch, long long w_pitch, int depth, long long x_stride, long long w_stride,
                    int log_team) {
    // Neighbouring threads take neighbouring quads of w.
    const int team = 1 << log_team, teams = STREAM_THREADS >> log_team, apart = W_ALONG_K ? 1 : teams;
    const int member = threadIdx.x / apart % team;
    const long long first = 4 * ((long long)blockIdx.x * teams + (W_ALONG_K ? threadIdx.x / team : threadIdx.x % teams));
    const long long start = (long long)blockIdx.y * depth;
    const Window<X_ALONG_K> xs(x, x_pitch, m, 0, ROWS, start);
    const Window<W_ALONG_K> ws(w, w_pitch, n, first, 4, start);
    const int end = first < n ? at_most(k - start, depth) : 0;

    Quad sums[ROWS] = {};
    // Adds the products of four values of k.
    const auto add = [&](int at, bool whole) {
        const auto load = [&](const auto& window, int i, int k) {
            const float* from = window.at(i, k);
            return whole ? load_vector<4>(from) : window.load_padded(from, i, k, end);
        };
        Quad patch[4];
#pragma unroll
        for (int q = 0; q < 4; ++q) patch[q] = W_ALONG_K ? load(ws, q, at) : load(ws, 0, at + q);
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            Quad factors;
            if constexpr (X_ALONG_K) {
                factors = load(xs, i, at);
            } else {
#pragma unroll
                for (int e = 0; e < 4; ++e) factors[e] = whole || at + e < end ? *xs.at(i, at + e) : 0.0f;
            }
#pragma unroll
            for (int e = 0; e < 4; ++e)
#pragma unroll
                for (int j = 0; j < 4; ++j) sums[i][j] = fmaf(factors[e], W_ALONG_K ? patch[j][e] : patch[e][j], sums[i][j]);
        }
    };
    int at = 4 * member;
    if (!ws.cuts_a_quad()) {
#pragma unroll 2
        for (; at + 4 <= end; at += 4 * team) add(at, true);
    }
#pragma unroll 1
    for (; at < end; at += 4 * team) add(at, false);

    // A tree: the upper half of what is left of a team hands its sums to the lower.
    __shared__ Quad handed[ROWS][STREAM_THREADS];
    for (int half = team / 2; half > 0; half /= 2) {
        if (member >= half && member < 2 * half) {
#pragma unroll
            for (int i = 0; i < ROWS; ++i) handed[i][threadIdx.x] = sums[i];
        }
        __syncthreads();
        if (member < half) {
#pragma unroll
            for (int i = 0; i < ROWS; ++i) {
                const Quad other = handed[i][threadIdx.x + half * apart];
#pragma unroll
                for (int j = 0; j < 4; ++j) sums[i][j] += other[j];
            }
        }
    }
    if (member > 0 || first >= n) return;
    out += blockIdx.y * n * m + first * w_stride;
#pragma unroll
    for (int i = 0; i < ROWS; ++i)
#pragma unroll
        for (int j = 0; j < 4; ++j)
            if (i < m && j < ws.width) out[i * x_stride + j * w_stride] = sums[i][j];
}
