// Small windows on a dense array, in either layout: no loop, and 32-bit offsets.
#include "divmod.cuh"
#include "pack.cuh"
#include "window.cuh"

// Threads are numbered by (plane, strip, column, vector of channels). A channels-last image is one plane.
struct Dense {
    unsigned threads, share, last;  // a thread's share of the input to prefetch, or 0; and the input's last item
    Divider<unsigned> vectors, columns, strips;
    Axis y, x;
};

// V items, or else the padding. They are chosen as whole words, so that a predicate does it and not a branch.
template <int V, typename T> __device__ __forceinline__ Vector<T, V> load_if(bool inside, const T* from, T padding) {
    Vector<T, V> items;
#pragma unroll
    for (int v = 0; v < V; ++v) items[v] = padding;
    if constexpr (sizeof(items) < 4) {
        return inside ? load_vector<V>(from) : items;
    } else {
        auto words = same_bits<Vector<unsigned, sizeof(items) / 4>>(items);
        if (inside) words = load_vector<sizeof(items) / 4>(reinterpret_cast<const unsigned*>(from));
        return same_bits<Vector<T, V>>(words);
    }
}

// A thread makes a strip of ROWS outputs, for V channels if they are LAST. It issues all its loads together.
template <typename T, typename Op, int HEIGHT, int WIDTH, int STRIDE, int ROWS, bool LAST, int V>
__global__ void __launch_bounds__(256, 2) pool_dense(const T* __restrict__ in, T* __restrict__ out, Dense shape) {
    constexpr int LINES = (ROWS - 1) * STRIDE + HEIGHT;
    const Axis y = shape.y, x = shape.x;
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, step = LAST ? shape.vectors.divisor * V : 1;
#ifdef __CUDA_ARCH__
    // Between them the threads ask for the input in order, so that it is on its way while they work out their windows.
    if (shape.share) asm volatile("prefetch.global.L2 [%0];" ::"l"(in + min(i * shape.share, shape.last)));
#endif
    if (i >= shape.threads) return;
    const auto [pixel, vector] = LAST ? shape.vectors.divmod(i) : Divided<unsigned>{i, 0};
    const auto [rest, column] = shape.columns.divmod(pixel);
    const auto [plane, strip] = shape.strips.divmod(rest);
    const int first = strip * ROWS, top = first * STRIDE - y.padding, left = x.start(column);
    const T* corner = in + as_signed(((plane * y.size + top) * x.size + left) * step + vector * V);

    Vector<T, V> items[LINES][WIDTH];
#pragma unroll
    for (int r = 0; r < LINES; ++r)
#pragma unroll
        for (int c = 0; c < WIDTH; ++c) {
            const T* from = corner + (long long)r * (x.size * step) + (long long)c * step;
            items[r][c] = load_if<V>(y.holds(top + r) & x.holds(left + c), from, from_float<T>(Op::identity()));
        }
    Partial<Op, V> lines[LINES];
#pragma unroll
    for (int r = 0; r < LINES; ++r) {
        lines[r] = Partial<Op, V>::of(items[r][0]);
#pragma unroll
        for (int c = 1; c < WIDTH; ++c) lines[r].take(Partial<Op, V>::of(items[r][c]));
    }
#pragma unroll
    for (int k = 0; k < ROWS; ++k) {
        Partial<Op, V> window = lines[k * STRIDE];
#pragma unroll
        for (int r = 1; r < HEIGHT; ++r) window.take(lines[k * STRIDE + r]);
        const unsigned at = ROWS == 1 ? i * V : ((plane * y.outputs + first + k) * x.outputs + column) * step + vector * V;
        if (k == 0 || first + k < y.outputs) window.store(out + at, y.counted(top + k * STRIDE) * x.counted(left));
    }
}

// The commonest pool, 2 by 2 with stride 2, on contiguous planes of even sides. A thread makes V neighbouring outputs.
template <typename T, typename Op, int V>
__global__ void pool_halving(const T* __restrict__ in, T* __restrict__ out, unsigned threads, Divider<unsigned> columns) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= threads) return;
    const T* from = in + (i + columns.divide(i) * columns.divisor) * (2 * V);
    const auto top = to_float(load_vector<2 * V>(from));
    const auto bottom = to_float(load_vector<2 * V>(from + columns.divisor * (2 * V)));
    Partial<Op, V> windows;
#pragma unroll
    for (int v = 0; v < V; ++v)
        windows.values[v] = Op::combine(Op::combine(top[2 * v], top[2 * v + 1]), Op::combine(bottom[2 * v], bottom[2 * v + 1]));
    windows.store(out + i * V, 4.0f);
}
