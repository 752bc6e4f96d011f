// Runs a launch: block after block, warp after warp, each thread on a fiber until it has to wait for others.
#include <sys/mman.h>

#include <algorithm>
#include <list>

#include "state.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;
unsigned opperf_rank;
alignas(16) char opperf_parameters[opperf::PARAMETER_BYTES];

namespace {

constexpr size_t STACK_RESERVE = 1 << 15;  // for the runtime's own frames, printf's among them
constexpr int STEPS_OF_A_WAIT = 8;

struct Block {
    uint64_t rank;
    std::vector<Thread> threads;
    std::vector<char> shared;  // while it waits at a grid barrier
};

Fiber scheduler;

// Stacks are reused, most recent first, and only the pages that were touched take memory. Below each lies as
// much again: the compiler refuses a larger frame, so one that overflows lands there, and is then caught.
std::vector<char*> stacks, free_stacks;

char* take_stack() {
    if (free_stacks.empty()) {
        void* memory = mmap(nullptr, 2 * STACK_BYTES + 8192, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
        if (memory == MAP_FAILED) return nullptr;
        size_t stagger = stacks.size() % 16 * 256;  // or every stack's top would fall in the same cache set
        stacks.push_back(static_cast<char*>(memory) + STACK_BYTES + 4096 + stagger);
        return stacks.back();
    }
    char* stack = free_stacks.back();
    free_stacks.pop_back();
    return stack;
}

__attribute__((always_inline)) inline Bits wait(State state, uintptr_t pc) {
    Thread* self = current;
    self->state = state, self->pc = pc, self->stored = false;
    steps_left -= STEPS_OF_A_WAIT;
    self->fiber.switch_to(scheduler);
    return self->result;
}

bool report(Problem problem, const Block& block, const Thread& thread, const Thread& other) {
    fault.problem = problem, fault.block = block.rank, fault.number = thread.mask;
    fault.thread = &thread - block.threads.data(), fault.pc = thread.pc;
    fault.other_thread = &other - block.threads.data(), fault.other_pc = other.state == State::done ? 0 : other.pc;
    return false;
}

void resume(Block& block, unsigned rank) {
    Thread& thread = block.threads[rank];
    if (thread.state == State::fresh) {
        if (!(thread.stack = take_stack())) return void(report(GRID_TOO_LARGE, block, thread, thread));
        thread.fiber.start(thread.stack, STACK_BYTES, config.entry);
    }
    current = &thread, threadIdx = thread.index, opperf_rank = rank;
    scheduler.switch_to(thread.fiber);
    if (thread.state == State::done) free_stacks.push_back(thread.stack);
}

struct Warp {
    Block& block;
    unsigned first, size;  // the last warp of a block may be partial

    Thread& operator[](unsigned lane) const { return block.threads[first + lane]; }

    template <class Test> Mask lanes_where(Test test) const {
        Mask lanes = 0;
        for (unsigned lane = 0; lane < size; ++lane) lanes |= Mask(test((*this)[lane])) << lane;
        return lanes;
    }
};

#define FOR_LANES(lane, lanes) for (Mask left = lanes, lane; left && (lane = __builtin_ctzll(left), true); left &= left - 1)

// Completes the collective that `leader` waits in, if every lane of its mask has arrived or returned. If a
// lane is missing, `missing` is set to it.
bool complete(const Warp& warp, Thread& leader, const Thread*& missing) {
    Mask arrived = 0, returned = 0, votes = 0;
    FOR_LANES(lane, leader.mask & ~0ull >> (64 - warp.size)) {
        const Thread& thread = warp[lane];
        if (thread.state == State::in_collective && thread.mask == leader.mask && thread.what == leader.what) {
            arrived |= 1ull << lane, votes |= Mask(thread.value != 0) << lane;
        } else if (thread.state == State::done) {
            returned |= 1ull << lane;
        } else {
            return missing = &thread, false;
        }
    }
    // A lane that has returned is excused, unless it went round its group's shuffle and on to store a result.
    FOR_LANES(lane, leader.what == Collective::shuffle ? returned : 0) {
        Mask group = ~0ull >> (64 - leader.width) << (lane & -leader.width);
        if (warp[lane].stored && (group & arrived)) return missing = &warp[lane], false;
    }
    FOR_LANES(lane, arrived) {
        Thread& thread = warp[lane];
        thread.state = State::ready;
        if (leader.what == Collective::ballot) {
            thread.result = votes;
        } else if (leader.what == Collective::match) {
            thread.result = arrived & warp.lanes_where([&](Thread& other) { return other.value == thread.value; });
        } else if (thread.source < 0) {
            thread.result = thread.value;
        } else if (returned >> thread.source & 1) {
            return report(SOURCE_LANE, warp.block, thread, warp[thread.source]);
        } else {
            // A lane outside the mask or the block gives an undefined value, which the kernel may discard.
            thread.result = arrived >> thread.source & 1 ? warp[thread.source].value : ~0ull;
        }
    }
    if (leader.what == Collective::sync) synchronized_lanes(warp.first / config.warp_size, arrived);
    return true;
}

// Runs a warp until each lane has returned or waits at a barrier. False on a fault.
bool run(const Warp& warp) {
    for (;;) {
        for (unsigned lane = 0; lane < warp.size; ++lane) {
            if (warp[lane].state <= State::ready) resume(warp.block, warp.first + lane);
            if (fault.problem) return false;
        }
        bool progress = false;
        const Thread *stuck = nullptr, *missing = nullptr;
        for (unsigned lane = 0; lane < warp.size; ++lane) {
            Thread& thread = warp[lane];
            if (thread.state == State::in_active_mask) {
                Mask here = warp.lanes_where([&](Thread& t) { return t.state == thread.state && t.pc == thread.pc; });
                FOR_LANES(other, here) warp[other].state = State::ready, warp[other].result = here;
                progress = true;
            } else if (thread.state == State::in_collective) {
                const Thread* absent = nullptr;
                if (complete(warp, thread, absent)) progress = true;
                else if (fault.problem) return false;
                else if (!stuck) stuck = &thread, missing = absent;
            }
        }
        if (!progress) return !stuck || report(COLLECTIVE, warp.block, *stuck, *missing);
    }
}

// Runs a block until all its threads have returned or wait at a grid barrier. False on a fault.
bool run(Block& block) {
    const uint3 grid = config.grid;
    blockIdx = {unsigned(block.rank % grid.x), unsigned(block.rank / grid.x % grid.y), unsigned(block.rank / grid.x / grid.y)};
    block_rank = block.rank;
    const unsigned count = block.threads.size();
    for (;;) {
        for (unsigned first = 0; first < count; first += config.warp_size)
            if (!run(Warp{block, first, std::min(config.warp_size, count - first)})) return false;
        auto waiter = std::find_if(block.threads.begin(), block.threads.end(), [](Thread& t) { return t.state != State::done; });
        if (waiter == block.threads.end()) return true;
        Bits votes = 0;
        for (Thread& thread : block.threads) {
            if (thread.state != waiter->state || thread.pc != waiter->pc) return report(BARRIER, block, *waiter, thread);
            votes += thread.value;
        }
        if (waiter->state == State::in_grid_barrier) return true;
        for (Thread& thread : block.threads) thread.state = State::ready, thread.result = votes;
        synchronized_block();
    }
}

// Blocks that reach a grid barrier are set aside with their shared memory, and go on when all have arrived.
void run_grid() {
    const uint3 grid = config.grid, shape = config.block;
    const uint64_t count = uint64_t(grid.x) * grid.y * grid.z;
    std::list<Block> parked;
    Block block{0, std::vector<Thread>(shape.x * shape.y * shape.z), {}};
    for (uint64_t rank = 0; rank < count; ++rank) {
        block.rank = rank;
        Thread* thread = block.threads.data();
        for (unsigned z = 0; z < shape.z; ++z)
            for (unsigned y = 0; y < shape.y; ++y)
                for (unsigned x = 0; x < shape.x; ++x, ++thread)
                    thread->state = State::fresh, thread->index = {x, y, z}, thread->stored = false;
        steps_left = config.max_steps;
        begin_block();
        if (!run(block)) return;
        if (block.threads[0].state == State::done) continue;
        if (count * block.threads.size() > config.max_resident)
            return void(report(GRID_TOO_LARGE, block, block.threads[0], block.threads[0]));
        parked.push_back({rank, std::vector<Thread>(block.threads.size()), save_shared()});
        parked.back().threads.swap(block.threads);
    }
    while (!parked.empty()) {
        Block& first = parked.front();
        if (parked.size() < count) return void(report(GRID_BARRIER, first, first.threads[0], first.threads[0]));
        for (Block& waiting : parked) {
            restore_shared(waiting.shared);
            for (Thread& thread : waiting.threads) thread.state = State::ready;
            if (!run(waiting)) return;
            waiting.shared = save_shared();
        }
        parked.remove_if([](Block& waiting) { return waiting.threads[0].state == State::done; });
    }
}

}  // namespace

void fail(Problem problem, uintptr_t pc) {
    fault.problem = problem, fault.pc = pc, fault.thread = opperf_rank, fault.block = block_rank;
    current->fiber.switch_to(scheduler);
    __builtin_unreachable();
}

EXPORT const Fault* opperf_launch(const Config* launch) {
    config = *launch, fault = {};
    gridDim = config.grid, blockDim = config.block;
    free_stacks = stacks;
    begin_launch();
    run_grid();
    current = nullptr;
    return &fault;
}

// g++ calls this in every basic block of the kernel.
EXPORT void __sanitizer_cov_trace_pc() {
    if (!current) return;  // a module is being loaded
    if (__builtin_frame_address(0) < current->stack + STACK_RESERVE) fail(STACK_OVERFLOW, CALLER);
    if (--steps_left <= 0) fail(ENDLESS, CALLER);
}

void opperf_exit() {
    current->state = State::done;
    current->fiber.switch_to(scheduler);
    __builtin_unreachable();
}

int opperf_barrier(int predicate, opperf::Tally tally) {
    current->value = predicate != 0;
    Bits votes = wait(State::in_barrier, CALLER);
    if (tally == opperf::Tally::all) return votes == blockDim.x * blockDim.y * blockDim.z;
    return tally == opperf::Tally::any ? votes != 0 : votes;
}

void opperf_grid_barrier() {
    if (!config.cooperative) fault.text = "a grid barrier needs Kernel(..., cooperative=True)", fail(TRAP, CALLER);
    wait(State::in_grid_barrier, CALLER);
}

Mask opperf_active_mask() { return wait(State::in_active_mask, CALLER); }

Bits opperf_collective(Collective what, Mask mask, Bits value, int source, int width) {
    if (width < 1 || unsigned(width) > config.warp_size || width & (width - 1))
        fault.text = "a shuffle's width must be a power of two, and at most the warp size", fail(TRAP, CALLER);
    if (!(mask >> (opperf_rank & (config.warp_size - 1)) & 1)) fault.number = mask, fail(NOT_IN_MASK, CALLER);
    Thread& self = *current;
    self.what = what, self.mask = mask, self.value = value, self.source = source, self.width = width;
    return wait(State::in_collective, CALLER);
}
