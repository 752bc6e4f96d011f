// The state of the one launch that is running. Python holds a lock around it.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#define OPPERF_STATE
#include "../shim/abi.h"
#include "fiber.h"

#define EXPORT extern "C" __attribute__((visibility("default")))
#define CALLER uintptr_t(__builtin_return_address(0))

using opperf::Bits;
using opperf::Collective;
using opperf::Mask;
using Time = uint64_t;  // advances whenever threads synchronize

// The structs and enums from here to Thread are mirrored in runtime.py.

enum Access : int32_t { LOAD, STORE, ATOMIC };
enum Space : int32_t { GLOBAL, READ_ONLY, SHARED, CONSTANT, HIDDEN };

enum Problem : int32_t {
    NONE, OUT_OF_BOUNDS, INDEX, MISALIGNED, WRITE_TO_READ_ONLY, RACE, BARRIER, GRID_BARRIER, COLLECTIVE,
    NOT_IN_MASK, SOURCE_LANE, TRAP, STACK_OVERFLOW, ENDLESS, TRACE_FULL, GRID_TOO_LARGE,
};

struct Region {
    uintptr_t begin, end;
    Space space;
};

struct Config {
    void (*entry)();
    uint3 grid, block;
    uint32_t warp_size, tracing, cooperative;
    const Region* regions;
    size_t region_count;
    uint64_t max_steps, max_events, max_resident;
};

struct Fault {
    Problem problem;
    Access access, other_access;
    uint32_t thread, other_thread;
    uint64_t block;
    uintptr_t pc, other_pc, address;
    int64_t number;  // a size, an alignment, an index or a mask
    const char* text;
};

struct Event {
    uint64_t block;
    uintptr_t pc, address;
    uint32_t request, thread, size, region;
    Access access;
};

enum class State { fresh, ready, in_collective, in_active_mask, in_barrier, in_grid_barrier, done };

struct Thread {
    Fiber fiber;
    char* stack;
    State state;
    uint3 index;
    uintptr_t pc;  // where it waits
    Collective what;
    Mask mask;
    Bits value, result;
    int source, width;
    bool stored;  // since it last waited
};

constexpr size_t STACK_BYTES = 1 << 19;  // the most local memory that a GPU gives a thread

inline Config config;
inline Fault fault;
inline Thread* current;
inline uint64_t block_rank;
// Of the running block. What is slow to emulate counts as several steps, so that any endless loop ends as soon.
inline int64_t steps_left;

// Ends the launch with `fault`, which names the running thread.
[[noreturn]] void fail(Problem problem, uintptr_t pc);

// memory.cpp
void begin_launch();
void begin_block();
void synchronized_block();
void synchronized_lanes(unsigned warp, Mask lanes);
std::vector<char> save_shared();
void restore_shared(const std::vector<char>& saved);
