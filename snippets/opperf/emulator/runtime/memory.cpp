// Sees every access before it happens. g++'s thread sanitizer calls these functions in place of its library's.
#include <algorithm>
#include <map>
#include <tuple>

#include "state.h"

constexpr size_t MAX_DYNAMIC_SHARED = 1 << 18;
alignas(1024) char opperf_dynamic_shared[MAX_DYNAMIC_SHARED];

namespace {

struct Touch {
    Time time;
    uintptr_t pc;
    uint32_t thread;
    Access access;
};

// Loads do not race each other, and nor do atomics. Two of a kind are enough to find a later access that does.
struct Peers {
    Touch last, earlier;
};

// The history of one byte of shared memory.
struct History {
    Touch store;
    Peers loads, atomics;
};

std::vector<History> histories;
std::vector<size_t> history_of;  // for each region, the index of its first byte

// Two accesses are ordered if their threads synchronized between them. Time never goes back, so the history
// of earlier blocks and launches needs no clearing.
Time now = 1, block_synced;
Time warp_synced[32];
Time lanes_synced[1024][64];  // by thread and lane, for masks that name part of a warp

bool in_atomic;

std::vector<Event> events;
uint32_t request_count;
// The nth time that lanes of a warp reach an instruction since the last barrier, they make one request.
std::map<std::tuple<uint32_t, uintptr_t, Access, size_t>, uint32_t> visits;                  // by thread
std::map<std::tuple<uint32_t, uintptr_t, Access, size_t, uint32_t, bool>, uint32_t> requests;  // by warp

unsigned warp_of(unsigned thread) { return thread >> __builtin_ctz(config.warp_size); }

bool ordered(const Touch& before) {
    if (before.time < block_synced || before.thread == opperf_rank) return true;
    if (warp_of(before.thread) != warp_of(opperf_rank)) return false;
    return before.time < warp_synced[warp_of(opperf_rank)] ||
           before.time < lanes_synced[opperf_rank][before.thread & (config.warp_size - 1)];
}

[[noreturn]] void refuse(Problem problem, uintptr_t address, size_t size, Access access, uintptr_t pc) {
    fault.address = address, fault.number = size, fault.access = access;
    fail(problem, pc);
}

void check_races(History* history, uintptr_t address, size_t size, Access access, uintptr_t pc) {
    auto require_order = [&](const Touch& before) {
        if (ordered(before)) return;
        fault.other_thread = before.thread, fault.other_pc = before.pc, fault.other_access = before.access;
        refuse(RACE, address, size, access, pc);
    };
    steps_left -= 2 * size;
    const Touch touch{now, pc, opperf_rank, access};
    for (History* byte = history; byte < history + size; ++byte) {
        require_order(byte->store);
        if (access != LOAD) require_order(byte->loads.last), require_order(byte->loads.earlier);
        if (access != ATOMIC) require_order(byte->atomics.last), require_order(byte->atomics.earlier);
        if (access == STORE) {
            byte->store = touch;
            continue;
        }
        // Keep an access by another warp in preference, as no __syncwarp can order it.
        Peers& peers = access == LOAD ? byte->loads : byte->atomics;
        if (!ordered(peers.last) && (warp_of(peers.last.thread) != warp_of(opperf_rank) || ordered(peers.earlier)))
            peers.earlier = peers.last;
        peers.last = touch;
    }
}

void record(uint32_t region, uintptr_t address, size_t size, size_t width, Access access, uintptr_t pc) {
    for (size_t piece = 0; piece < size; piece += width) {
        if (events.size() == config.max_events) fail(TRACE_FULL, pc);
        uint32_t visit = visits[{opperf_rank, pc, access, piece}]++;
        bool shared = config.regions[region].space == SHARED;
        auto [request, is_new] = requests.try_emplace({warp_of(opperf_rank), pc, access, piece, visit, shared}, request_count);
        request_count += is_new;
        events.push_back({block_rank, pc, address + piece, request->second, opperf_rank, uint32_t(width), region, access});
    }
}

// A GPU would move these `size` bytes in instructions of `width` bytes.
void check(const void* pointer, size_t size, size_t width, Access access, uintptr_t pc) {
    const uintptr_t address = uintptr_t(pointer);
    const auto inside = [&](uintptr_t begin, uintptr_t end) { return begin <= address && address < end && size <= end - address; };
    if (inside(uintptr_t(__builtin_frame_address(0)), uintptr_t(current->stack + STACK_BYTES))) return;
    if (in_atomic && access == STORE) return;  // checked at its load
    if (in_atomic) access = ATOMIC;
    --steps_left;

    const Region* end = config.regions + config.region_count;
    const Region* region = std::find_if(config.regions, end, [&](const Region& r) { return inside(r.begin, r.end); });
    if (region == end) refuse(OUT_OF_BOUNDS, address, size, access, pc);
    const size_t index = region - config.regions;
    if (access != LOAD) {
        if (region->space == READ_ONLY || region->space == CONSTANT) refuse(WRITE_TO_READ_ONLY, address, size, access, pc);
        current->stored = true;
    }
    if (region->space == SHARED) check_races(&histories[history_of[index] + (address - region->begin)], address, size, access, pc);
    if (config.tracing && region->space < CONSTANT) record(index, address, size, width, access, pc);
}

// g++ reports as a range what is not a power of two of at most 16 bytes, or is aligned to less than its size.
size_t width_of_range(const void* pointer, size_t size) {
    size_t width = 16;
    if (size <= 16 && (size & (size - 1)) == 0) width = std::clamp<size_t>(size / 2, 1, 4);
    while ((uintptr_t(pointer) | size) % width) width /= 2;
    return width;
}

template <class Visit> void for_each_shared(Visit visit) {
    for (const Region* region = config.regions; region < config.regions + config.region_count; ++region)
        if (region->space == SHARED) visit(reinterpret_cast<char*>(region->begin), region->end - region->begin);
}

}  // namespace

void begin_launch() {
    size_t bytes = 0;
    history_of.clear();
    for (const Region* region = config.regions; region < config.regions + config.region_count; ++region) {
        history_of.push_back(bytes);
        if (region->space == SHARED) bytes += region->end - region->begin;
    }
    histories.resize(std::max(bytes, histories.size()));
    events = {}, request_count = 0, in_atomic = false;
}

void begin_block() {
    for_each_shared([](char* memory, size_t size) { memset(memory, 0xff, size); });  // NaN in every float type
    synchronized_block();
}

void synchronized_block() {
    block_synced = ++now;
    if (config.tracing) visits.clear(), requests.clear();
}

void synchronized_lanes(unsigned warp, Mask lanes) {
    ++now;
    if (lanes == ~0ull >> (64 - config.warp_size)) return void(warp_synced[warp] = now);
    for (Mask a = lanes; a; a &= a - 1)
        for (Mask b = lanes; b; b &= b - 1) lanes_synced[warp * config.warp_size + __builtin_ctzll(a)][__builtin_ctzll(b)] = now;
}

std::vector<char> save_shared() {
    std::vector<char> saved;
    for_each_shared([&](char* memory, size_t size) { saved.insert(saved.end(), memory, memory + size); });
    return saved;
}

void restore_shared(const std::vector<char>& saved) {
    const char* next = saved.data();
    for_each_shared([&](char* memory, size_t size) { memcpy(memory, next, size), next += size; });
    synchronized_block();
}

EXPORT const Event* opperf_events(size_t* count) { return *count = events.size(), events.data(); }

void opperf_atomic(bool inside) { in_atomic = inside; }

void opperf_copy(void* to, const void* from, size_t size) {
    if (size == 0) return;
    check(from, size, 1, LOAD, CALLER), check(to, size, 1, STORE, CALLER);
    memmove(to, from, size);
}

void opperf_fill(void* to, int byte, size_t size) {
    if (size == 0) return;
    check(to, size, 1, STORE, CALLER);
    memset(to, byte, size);
}

// A 16-byte struct that is aligned to 8 only is reported as one access too, so its address decides.
#define ACCESSES(N)                                                                                            \
    EXPORT void __tsan_read##N(void* at) { check(at, N, N == 16 && uintptr_t(at) % 16 ? 8 : N, LOAD, CALLER); } \
    EXPORT void __tsan_write##N(void* at) { check(at, N, N == 16 && uintptr_t(at) % 16 ? 8 : N, STORE, CALLER); }
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
EXPORT void __tsan_read_range(void* at, size_t size) { check(at, size, width_of_range(at, size), LOAD, CALLER); }
EXPORT void __tsan_write_range(void* at, size_t size) { check(at, size, width_of_range(at, size), STORE, CALLER); }
EXPORT void __tsan_init() {}
