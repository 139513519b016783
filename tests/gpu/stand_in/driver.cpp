// A stand-in for NVIDIA's libcuda.so, for tests. It is no GPU: memory is the host's, and a launch runs the kernel's
// source, built for the host, one thread after another.
//
// It is as awkward as the driver's contract allows, so that misuse shows:
// - queued work runs only when it is waited for, so a missing wait reads stale data;
// - new memory holds rubbish, lies against an unmapped page, and can't be touched by the host if it is the device's;
// - a call without a current context, on the default stream or with a dead handle aborts the process.
//
// STAND_IN_FAULT=NAME, or `stand_in_fault`, makes it misbehave in the ways that `faulty` is asked about.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "kernels.h"

#define EXPORT extern "C" __attribute__((visibility("default")))
#define REQUIRE(condition)                                                                  \
    if (!(condition)) {                                                                     \
        std::fprintf(stderr, "stand-in driver: %s needs `%s`\n", __func__, #condition);     \
        std::abort();                                                                       \
    }

namespace {

enum Status { SUCCESS = 0, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_IMAGE = 200, NOT_FOUND = 500, REFUSED = 801, ILLEGAL = 700 };

struct Block {
    char* mapping;
    size_t mapped;
    size_t size;
};
using Blocks = std::map<char const*, Block>;

using Graph = std::vector<std::function<void()>>;

struct Stream {
    // While there is one, work is recorded into it, and waiting is an error.
    Graph* capture = nullptr;
    std::deque<std::function<void()>> queue;
    uint64_t queued = 0;
};

struct Event {
    Stream* stream = nullptr;
    uint64_t position = 0;
};

struct Kernel {
    std::string name;
    size_t parameter_size;
    void (*run)(void const* parameter);
};

template <class Job, void (*kernel)(Job)>
Kernel entry(char const* name) {
    return {name, sizeof(Job), [](void const* job) { kernel(*static_cast<Job const*>(job)); }};
}

Kernel kernels[] = {entry<ShrinkJob, shrink>("shrink"), entry<WarpJob, warp_planar>("warp_planar"),
                    entry<WarpJob, warp_interleaved>("warp_interleaved")};

size_t const PAGE = sysconf(_SC_PAGESIZE);
std::recursive_mutex mutex;
std::string fault = std::getenv("STAND_IN_FAULT") ? std::getenv("STAND_IN_FAULT") : "";
long spared = 0;
bool lost = false;
int context_users = 0;
thread_local void* current = nullptr;
Blocks device_memory, pinned_memory, registered_memory;
std::set<Graph*> graphs;
std::set<Stream*> streams;
std::set<Event*> events;
std::set<std::string*> modules;
std::map<std::string, long> counts;

// A fault is written NAME or NAME@N, and spares the first N times that it could strike. Written NAME@/PATH, it
// strikes once that file exists.
bool faulty(char const* name) {
    size_t const at = fault.find('@');
    if (fault.substr(0, at) != name) return false;
    if (at != std::string::npos && fault[at + 1] == '/') return access(fault.c_str() + at + 1, F_OK) == 0;
    return spared++ >= (at == std::string::npos ? 0 : std::atol(fault.c_str() + at + 1));
}

// Entered by every call that needs a context. As on a GPU, a lost context stays lost.
#define ENTER                                                \
    std::lock_guard<std::recursive_mutex> const lock(mutex); \
    REQUIRE(current && context_users > 0)
#define ENTER_OR_FAIL                 \
    ENTER;                            \
    while (faulty("hang")) pause();   \
    lost = lost || faulty("lost");    \
    if (lost) return ILLEGAL

char* allocate(Blocks& blocks, size_t size, int access) {
    size_t const pages = (size + PAGE - 1) / PAGE * PAGE, mapped = pages + 2 * PAGE;
    char* const mapping = static_cast<char*>(mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    REQUIRE(size > 0 && mapping != MAP_FAILED);
    mprotect(mapping + PAGE, pages, PROT_READ | PROT_WRITE);
    std::memset(mapping + PAGE, 0xFF, pages);
    mprotect(mapping + PAGE, pages, access);
    // Only one end can touch a guard page. At the far end, a size of whole vectors is aligned for them.
    char* const start = mapping + PAGE + (faulty("guard-the-start") ? 0 : (pages - size) / 4 * 4);
    blocks[start] = {mapping, mapped, size};
    ++counts["allocations"];
    return start;
}

bool holds(Blocks const& blocks, void const* address, size_t size) {
    char const* const start = static_cast<char const*>(address);
    auto block = blocks.upper_bound(start);
    return block != blocks.begin() && (--block, start + size <= block->first + block->second.size);
}

// Any host memory can be copied, but only pinned memory without the CPU, or in a graph.
void note_copy(char const* direction, void const* host, size_t span, size_t size, Stream* stream) {
    bool const pinned = holds(pinned_memory, host, span) || holds(registered_memory, host, span);
    REQUIRE(streams.count(stream) && (pinned || !stream->capture));
    stream->capture ? stream->capture->push_back([=] { counts[direction] += size; }) : void(counts[direction] += size);
    counts["unpinned copies"] += !pinned;
}

void release(Blocks& blocks, char const* start) {
    REQUIRE(blocks.count(start));
    munmap(blocks[start].mapping, blocks[start].mapped);
    blocks.erase(start);
}

Status enqueue(Stream* stream, std::function<void()> work) {
    REQUIRE(streams.count(stream));
    if (stream->capture) return stream->capture->push_back(std::move(work)), SUCCESS;
    stream->queue.push_back(std::move(work));
    ++stream->queued;
    return SUCCESS;
}

Status run_until(Stream* stream, uint64_t position) {
    auto const behind = [&] { return stream->queued - stream->queue.size() < position; };
    auto const protect = [](int access) {
        for (auto const& [_, block] : device_memory) mprotect(block.mapping + PAGE, block.mapped - 2 * PAGE, access);
    };
    if (!behind()) return SUCCESS;
    ++counts["waits"];
    protect(PROT_READ | PROT_WRITE);
    for (; behind(); stream->queue.pop_front()) stream->queue.front()();
    protect(PROT_NONE);
    return SUCCESS;
}

void run_grid(Kernel const& kernel, Index grid, Index block, void const* parameter) {
    blockDim = block;
    for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y)
        for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x)
            for (threadIdx.y = 0; threadIdx.y < block.y; ++threadIdx.y)
                for (threadIdx.x = 0; threadIdx.x < block.x; ++threadIdx.x) kernel.run(parameter);
    // One wrong value is all that the self-check gets.
    if (kernel.name == "shrink" && faulty("wrong-shrink")) static_cast<ShrinkJob const*>(parameter)->working[777] += 1;
    if (kernel.name != "shrink" && faulty("wrong-warp")) static_cast<WarpJob const*>(parameter)->output[7] ^= 4;
}

}  // namespace

// The tests' own entries. Setting a fault also mends a lost context, as a new process would.
EXPORT void stand_in_fault(char const* name) {
    std::lock_guard<std::recursive_mutex> const lock(mutex);
    fault = name, spared = 0, lost = false;
}

EXPORT bool stand_in_faulty(char const* name) {
    std::lock_guard<std::recursive_mutex> const lock(mutex);
    return faulty(name);
}

EXPORT bool stand_in_on_device(void const* address, size_t size) {
    ENTER;
    return holds(device_memory, address, size);
}

EXPORT long stand_in_count(char const* name) {
    std::lock_guard<std::recursive_mutex> const lock(mutex);
    counts["alive"] = device_memory.size() + pinned_memory.size() + registered_memory.size() + graphs.size() +
                      streams.size() + events.size() + modules.size() + context_users;
    return counts[name];
}

// The driver's, as cuda.h declares them.
EXPORT Status cuDriverGetVersion(int* version) { return *version = stand_in_faulty("old") ? 10020 : 12060, SUCCESS; }
EXPORT Status cuInit(unsigned) { return stand_in_faulty("no-device") ? NO_DEVICE : SUCCESS; }
EXPORT Status cuDeviceGet(int* device, int ordinal) { return *device = ordinal, SUCCESS; }
EXPORT Status cuCtxGetCurrent(void** context) { return *context = current, SUCCESS; }
EXPORT Status cuCtxSetCurrent(void* context) { return current = context, SUCCESS; }

EXPORT Status cuGetErrorString(Status status, char const** text) {
    *text = status == OUT_OF_MEMORY ? "out of memory" : status == ILLEGAL ? "an illegal memory access" : "other";
    return SUCCESS;
}

EXPORT Status cuDeviceGetName(char* name, int size, int) {
    return std::snprintf(name, size, "a stand-in, not a GPU"), SUCCESS;
}

EXPORT Status cuDeviceGetAttribute(int* value, int attribute, int) {
    // An Orin Nano's multiprocessors, compute capability and memory pools.
    static std::map<int, int> const known = {{16, 8}, {75, 8}, {76, 7}, {115, 1}};
    REQUIRE(known.count(attribute));
    return *value = known.at(attribute), SUCCESS;
}

EXPORT Status cuDevicePrimaryCtxRetain(void** context, int) {
    std::lock_guard<std::recursive_mutex> const lock(mutex);
    return ++context_users, *context = &context_users, SUCCESS;
}

EXPORT Status cuDevicePrimaryCtxRelease_v2(int) {
    std::lock_guard<std::recursive_mutex> const lock(mutex);
    REQUIRE(context_users-- > 0);
    return SUCCESS;
}

EXPORT Status cuCtxSynchronize() {
    ENTER_OR_FAIL;
    for (Stream* stream : streams) run_until(stream, stream->queued);
    return SUCCESS;
}

EXPORT Status cuStreamCreate(Stream** stream, unsigned) {
    ENTER_OR_FAIL;
    return streams.insert(*stream = new Stream), SUCCESS;
}

EXPORT Status cuStreamSynchronize(Stream* stream) {
    ENTER_OR_FAIL;
    REQUIRE(streams.count(stream) && !stream->capture);
    ++counts["spinning waits"];
    return run_until(stream, stream->queued);
}

EXPORT Status cuStreamDestroy_v2(Stream* stream) {
    ENTER;
    REQUIRE(streams.erase(stream));
    if (!lost) run_until(stream, stream->queued);
    for (Event* event : events) {
        if (event->stream == stream) *event = {};
    }
    return delete stream, SUCCESS;
}

EXPORT Status cuEventCreate(Event** event, unsigned flags) {
    ENTER_OR_FAIL;
    unsigned const BLOCKING_SYNC = 1;
    REQUIRE(flags & BLOCKING_SYNC);
    return events.insert(*event = new Event), SUCCESS;
}

EXPORT Status cuEventRecord(Event* event, Stream* stream) {
    ENTER_OR_FAIL;
    REQUIRE(events.count(event) && streams.count(stream));
    return *event = {stream, stream->queued}, SUCCESS;
}

EXPORT Status cuEventSynchronize(Event* event) {
    ENTER_OR_FAIL;
    REQUIRE(events.count(event));
    return event->stream ? run_until(event->stream, event->position) : SUCCESS;
}

EXPORT Status cuEventDestroy_v2(Event* event) {
    ENTER;
    REQUIRE(events.erase(event));
    return delete event, SUCCESS;
}

EXPORT Status cuMemAlloc_v2(char** address, size_t size) {
    ENTER_OR_FAIL;
    if (faulty("no-memory")) return OUT_OF_MEMORY;
    return *address = allocate(device_memory, size, PROT_NONE), SUCCESS;
}

EXPORT Status cuMemHostAlloc(char** address, size_t size, unsigned flags) {
    ENTER_OR_FAIL;
    unsigned const WRITE_COMBINED = 4;
    REQUIRE(!(flags & WRITE_COMBINED));
    if (faulty("no-memory")) return OUT_OF_MEMORY;
    return *address = allocate(pinned_memory, size, PROT_READ | PROT_WRITE), SUCCESS;
}

// Neither waits, so work that is still queued on freed memory crashes.
EXPORT Status cuMemFree_v2(char* address) {
    ENTER;
    return release(device_memory, address), SUCCESS;
}

EXPORT Status cuMemFreeHost(char* address) {
    ENTER;
    return release(pinned_memory, address), SUCCESS;
}

EXPORT Status cuMemsetD8Async(char* to, unsigned char value, size_t size, Stream* stream) {
    ENTER_OR_FAIL;
    REQUIRE(holds(device_memory, to, size));
    return enqueue(stream, [=] { std::memset(to, value, size); });
}

EXPORT Status cuMemcpyHtoDAsync_v2(char* to, char const* from, size_t size, Stream* stream) {
    ENTER_OR_FAIL;
    REQUIRE(holds(device_memory, to, size));
    note_copy("uploaded", from, size, size, stream);
    return enqueue(stream, [=] { std::memcpy(to, from, size); });
}

EXPORT Status cuMemcpyDtoHAsync_v2(char* to, char const* from, size_t size, Stream* stream) {
    ENTER_OR_FAIL;
    REQUIRE(holds(device_memory, from, size));
    note_copy("downloaded", to, size, size, stream);
    return enqueue(stream, [=] { std::memcpy(to, from, size); });
}

EXPORT Status cuMemcpyDtoDAsync_v2(char* to, char const* from, size_t size, Stream* stream) {
    ENTER_OR_FAIL;
    REQUIRE(holds(device_memory, to, size) && holds(device_memory, from, size));
    return enqueue(stream, [=] { std::memcpy(to, from, size); });
}

// CUDA_MEMCPY2D.
struct Rows {
    struct End {
        size_t x, y;
        enum { HOST = 1, DEVICE = 2 } kind;
        char *host, *device, *array;
        size_t pitch;
    } from, to;
    size_t width, height;
};

EXPORT Status cuMemcpy2DAsync_v2(Rows const* copy, Stream* stream) {
    ENTER_OR_FAIL;
    Rows const rows = *copy;
    bool const up = rows.from.kind == Rows::End::HOST;
    Rows::End const host = up ? rows.from : rows.to, device = up ? rows.to : rows.from;
    auto const span = [&](Rows::End const& end) { return end.pitch * (rows.height - 1) + rows.width; };
    REQUIRE(host.kind == Rows::End::HOST && device.kind == Rows::End::DEVICE && !(host.x | host.y | device.x | device.y));
    REQUIRE(rows.width <= std::min(host.pitch, device.pitch) && holds(device_memory, device.device, span(device)));
    note_copy(up ? "uploaded" : "downloaded", host.host, span(host), rows.width * rows.height, stream);
    return enqueue(stream, [=] {
        for (size_t row = 0; row < rows.height; ++row) {
            char *const here = host.host + row * host.pitch, *const there = device.device + row * device.pitch;
            std::memcpy(up ? there : here, up ? here : there, rows.width);
        }
    });
}

EXPORT Status cuMemHostRegister_v2(char* start, size_t size, unsigned) {
    ENTER_OR_FAIL;
    if (faulty("no-registering")) return REFUSED;
    REQUIRE(!holds(registered_memory, start, 1));
    return registered_memory[start] = {start, size, size}, SUCCESS;
}

EXPORT Status cuMemHostUnregister(char* start) {
    ENTER;
    REQUIRE(registered_memory.erase(start));
    return SUCCESS;
}

EXPORT Status cuStreamBeginCapture_v2(Stream* stream, int) {
    ENTER_OR_FAIL;
    REQUIRE(streams.count(stream) && !stream->capture);
    return stream->capture = new Graph, SUCCESS;
}

EXPORT Status cuStreamEndCapture(Stream* stream, Graph** graph) {
    ENTER;
    REQUIRE(streams.count(stream) && stream->capture);
    *graph = std::exchange(stream->capture, nullptr);
    if (lost || faulty("no-graph")) return delete *graph, lost ? ILLEGAL : REFUSED;
    return graphs.insert(*graph), SUCCESS;
}

EXPORT Status cuGraphInstantiateWithFlags(Graph** launchable, Graph* graph, unsigned long long) {
    ENTER_OR_FAIL;
    REQUIRE(graphs.count(graph));
    return graphs.insert(*launchable = new Graph(*graph)), SUCCESS;
}

EXPORT Status cuGraphLaunch(Graph* graph, Stream* stream) {
    ENTER_OR_FAIL;
    REQUIRE(graphs.count(graph));
    if (faulty("failing-engine")) return REFUSED;
    ++counts["graphs launched"];
    for (auto const& work : *graph) enqueue(stream, work);
    return SUCCESS;
}

EXPORT Status cuGraphDestroy(Graph* graph) {
    std::lock_guard<std::recursive_mutex> const lock(mutex);
    REQUIRE(graphs.erase(graph));
    return delete graph, SUCCESS;
}

EXPORT Status cuGraphExecDestroy(Graph* graph) { return cuGraphDestroy(graph); }

// The image is NVRTC's real one. It can't run here, but must be machine code and hold the kernels that are asked for.
EXPORT Status cuModuleLoadData(std::string** module, char const* image) {
    ENTER_OR_FAIL;
    if (std::memcmp(image, "\177ELF", 4) != 0) return INVALID_IMAGE;
    uint64_t section_headers;
    std::memcpy(&section_headers, image + 40, sizeof section_headers);
    return modules.insert(*module = new std::string(image, section_headers)), SUCCESS;
}

EXPORT Status cuModuleGetFunction(Kernel** function, std::string* module, char const* name) {
    ENTER_OR_FAIL;
    REQUIRE(modules.count(module));
    if (module->find(".text." + std::string(name) + '\0') == std::string::npos) return NOT_FOUND;
    *function = std::find_if(std::begin(kernels), std::end(kernels), [&](auto& kernel) { return kernel.name == name; });
    REQUIRE(*function != std::end(kernels));
    return SUCCESS;
}

EXPORT Status cuModuleUnload(std::string* module) {
    ENTER;
    REQUIRE(modules.erase(module));
    return delete module, SUCCESS;
}

EXPORT Status cuLaunchKernel(Kernel* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                             unsigned block_y, unsigned block_z, unsigned, Stream* stream, void** parameters, void**) {
    ENTER_OR_FAIL;
    REQUIRE(!modules.empty() && grid_x > 0 && grid_y > 0 && grid_y <= 65535 && grid_z == 1);
    REQUIRE(block_x * block_y > 0 && block_x * block_y <= 1024 && block_z == 1);
    std::vector<uint64_t> parameter((kernel->parameter_size + 7) / 8);
    std::memcpy(parameter.data(), parameters[0], kernel->parameter_size);
    return enqueue(stream, [=] { run_grid(*kernel, {grid_x, grid_y, 1}, {block_x, block_y, 1}, parameter.data()); });
}

// The stand-in TensorRT queues its runs with this.
EXPORT Status cuLaunchHostFunc(Stream* stream, void (*function)(void*), void* argument) {
    ENTER_OR_FAIL;
    return enqueue(stream, [=] { function(argument); });
}
