// Pooling windows: where they lie, what is made of them, and how a thread works down a column of them.
#pragma once
#include "vector.cuh"

// One axis of a plane. Every window covers at least one real item. An average divides by the number of
// positions of its window in [counted_from, counted_to), which takes in the padding or leaves it out.
struct Axis {
    int size, outputs, window, stride, padding, counted_from, counted_to;

    __device__ int start(int output) const { return output * stride - padding; }
    __device__ int clamp(int position) const { return min(max(position, 0), size - 1); }
    __device__ bool holds(int position) const { return unsigned(position) < unsigned(size); }
    __device__ float counted(int start) const { return min(start + window, counted_to) - max(start, counted_from); }
};

struct Largest {
    static constexpr bool IGNORES_REPEATS = true;
    __device__ static float identity() { return -infinity(); }
    // A NaN in the window is the result, as in PyTorch. fmaxf would drop it.
    __device__ static float combine(float a, float b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
        asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
        return a;
#else
        return b > a || b != b ? b : a;
#endif
    }
    template <typename T> __device__ static T finish(float largest, float) { return from_float<T>(largest); }
};

struct Average {
    static constexpr bool IGNORES_REPEATS = false;
    __device__ static float identity() { return 0.0f; }
    __device__ static float combine(float a, float b) { return a + b; }
    // A true division would bring a branch and a call. One correction makes the fast one as accurate.
    template <typename T> __device__ static T finish(float sum, float count) {
        const float each = __fdividef(1.0f, count), mean = sum * each;
        if (sizeof(T) == 2) return from_float<T>(mean);  // the rounding hides its error
        return from_float<T>(fabsf(mean) < infinity() ? fmaf(fmaf(-mean, count, sum), each, mean) : mean);
    }
};

// A window's height, width and vertical stride, known to the compiler. All are 0 where they are not.
template <int HEIGHT_, int WIDTH_, int STRIDE_> struct Window {
    static constexpr int HEIGHT = HEIGHT_, WIDTH = WIDTH_, STRIDE = STRIDE_;
};

// A plane, in shared or global memory, whose row `origin` starts at `items`. Steps are in items.
template <typename T, typename Offset> struct Plane {
    T* items;
    int origin;
    Offset row_step, column_step;

    __device__ T* at(int row, int column) const { return items + (row - origin) * row_step + column * column_step; }
};

// The running results of V neighbouring channels.
template <typename Op, int V> struct Partial {
    float values[V];

    __device__ static Partial empty() {
        Partial partial;
#pragma unroll
        for (int v = 0; v < V; ++v) partial.values[v] = Op::identity();
        return partial;
    }
    template <typename T> __device__ static Partial of(const Vector<T, V>& items) {
        Partial partial;
#pragma unroll
        for (int v = 0; v < V; ++v) partial.values[v] = to_float(items[v]);
        return partial;
    }
    template <typename T> __device__ static Partial load(const T* from) { return of(load_vector<V>(from)); }
    __device__ void take(const Partial& other) {
#pragma unroll
        for (int v = 0; v < V; ++v) values[v] = Op::combine(values[v], other.values[v]);
    }
    template <typename T> __device__ void store(T* to, float count) const {
        Vector<T, V> items;
#pragma unroll
        for (int v = 0; v < V; ++v) items[v] = Op::template finish<T>(values[v], count);
        store_vector(to, items);
    }
};

// Outputs [first, last) of one column, for a window of any size.
template <typename Op, int V, typename T, typename Offset>
__device__ __forceinline__ void loop_down_column(Plane<const T, Offset> in, Plane<T, Offset> out, Axis y, Axis x,
                                                 int column, int first, int last) {
    const int left = x.start(column), from = max(left, 0), to = min(left + x.window, x.size);
    const float across = x.counted(left);
    for (int output = first; output < last; ++output) {
        const int top = y.start(output), bottom = min(top + y.window, y.size);
        auto window = Partial<Op, V>::empty();
#pragma unroll 1
        for (int row = max(top, 0); row < bottom; ++row) {
            auto line = Partial<Op, V>::empty();  // summing by rows keeps the rounding error of large windows small
#pragma unroll 4
            for (int i = from; i < to; ++i) line.take(Partial<Op, V>::load(in.at(row, i)));
            window.take(line);
        }
        window.store(out.at(output, column), across * y.counted(top));
    }
}

// The same for a window known to the compiler. Each input row is reduced across once, and kept in registers
// for the windows that share it: a 3x3 window of stride 1 costs three loads, not nine. Nothing is ever
// subtracted from a sum, so an infinity spoils only the windows that hold it.
template <typename Op, typename W, int V, typename T, typename Offset>
__device__ __forceinline__ void slide_down_column(Plane<const T, Offset> in, Plane<T, Offset> out, Axis y, Axis x,
                                                  int column, int first, int last) {
    using Line = Partial<Op, V>;
    constexpr int KEPT = W::HEIGHT - W::STRIDE;
    const int left = x.start(column), bottom = y.start(last - 1) + W::HEIGHT;
    const float across = x.counted(left);
    int row = y.start(first);  // the next to be read
    T* result = out.at(first, column);

    // Padding is read as the nearest real item, which lies in the same window, so no load needs a branch.
    const T* sources[W::WIDTH];
#pragma unroll
    for (int i = 0; i < W::WIDTH; ++i) sources[i] = in.at(y.clamp(row), x.clamp(left + i));
    const auto next_line = [&](bool at_edge) {
        const Offset step = !at_edge || (row >= 0 && row < y.size - 1) ? in.row_step : 0;
        Line line = Line::empty();
#pragma unroll
        for (int i = 0; i < W::WIDTH; ++i) {
            const Line item = Line::load(sources[i]);
            sources[i] += step;
            if (!Op::IGNORES_REPEATS && !x.holds(left + i)) continue;
            if (i == 0) line = item;
            else line.take(item);
        }
        if (!Op::IGNORES_REPEATS && at_edge && !y.holds(row)) line = Line::empty();
        ++row;
        return line;
    };

    Line lines[W::HEIGHT];
#pragma unroll
    for (int i = 0; i < KEPT; ++i) lines[W::STRIDE + i] = next_line(true);
    const auto next_output = [&](bool at_edge) {
        const float down = at_edge ? y.counted(row - KEPT) : W::HEIGHT;
#pragma unroll
        for (int i = 0; i < W::HEIGHT; ++i) lines[i] = i < KEPT ? lines[i + W::STRIDE] : next_line(at_edge);
        Line window = lines[0];
#pragma unroll
        for (int i = 1; i < W::HEIGHT; ++i) window.take(lines[i]);
        window.store(result, across * down);
        result += out.row_step;
    };

    // Between the first and the last few windows of a column, batches of them run with no checks.
    constexpr int BATCH = V == 1 && W::HEIGHT <= 3 ? 4 : 1;
    const int last_batch = min(bottom, y.size - 1) - BATCH * W::STRIDE;
#pragma unroll 1
    do {
#pragma unroll 1
        while (row >= KEPT && row <= last_batch) {
#pragma unroll
            for (int i = 0; i < BATCH; ++i) next_output(false);
        }
        if (row < bottom) next_output(true);
    } while (row < bottom);
}

template <typename Op, typename W, int V, typename T, typename Offset>
__device__ __forceinline__ void pool_column(Plane<const T, Offset> in, Plane<T, Offset> out, Axis y, Axis x,
                                            int column, int first, int last) {
    if constexpr (W::HEIGHT == 0) loop_down_column<Op, V>(in, out, y, x, column, first, last);
    else slide_down_column<Op, W, V>(in, out, y, x, column, first, last);
}
