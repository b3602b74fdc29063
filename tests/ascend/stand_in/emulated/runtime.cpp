// An ACL runtime on the host, which holds its caller to the documented rules and can fail any
// call. Device memory is pages that are readable only during a copy or a kernel.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "acl/acl.h"
#include "launch.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

using std::string;
emulated::thread_state emulated::running;

namespace {
enum { BAD_ARGUMENT = 107000, BAD_DEVICE = 107001, NO_CONTEXT = 107002, NO_DEVICE = 207004 };
const int MAX_DEVICES = 8;
const size_t PAGE = sysconf(_SC_PAGESIZE);

struct device {
    emulated::defect flaw;
    int64_t launches;
};

// It ends where a page that is never readable begins, as nearly as alignment allows.
struct allocation {
    device *owner;
    size_t size;
    char *pages;
    size_t length;
};

struct stream {
    device *owner;
    std::vector<std::function<void()>> queue;
};

struct failure {
    int64_t calls_before;
    aclError code;
};

struct machine {
    std::map<string, int64_t> numbers = {
        {"devices", 2}, {"cores", 2}, {"memory", int64_t{1} << 32}};
    string chip = "Ascend950PR_9599", violations;
    pid_t process = 0;
    device devices[MAX_DEVICES] = {};
    std::map<const char *, allocation> allocations;
    std::map<void *, stream> streams;
    std::map<string, failure> failures;
} state;

std::mutex turn;
thread_local device *context;
thread_local aclError last_error;
thread_local string message;

aclError refuse(aclError code, string text) {
    message = text;
    return last_error = code;
}

aclError violate(aclError code, string text) {
    state.violations += text + "\n";
    return refuse(code, text);
}

enum needs { NOTHING, RUNTIME, CONTEXT };

aclError enter(string call, needs needed) {
    int64_t earlier = state.numbers[call]++;
    if (state.process && state.process != getpid())
        return violate(BAD_ARGUMENT, call + " in a forked child");
    if (needed >= RUNTIME && !state.process)
        return violate(BAD_ARGUMENT, call + " before aclInit");
    if (needed == CONTEXT && !context)
        return violate(NO_CONTEXT, call + " without a context");
    auto planned = state.failures.find(call);
    if (planned != state.failures.end() && planned->second.calls_before == earlier)
        return refuse(planned->second.code, "EE9999: planned failure of " + call);
    return ACL_SUCCESS;
}

#define ENTER(needed)                                                                              \
    std::lock_guard<std::mutex> lock(turn);                                                        \
    if (aclError code = enter(__func__, needed))                                                   \
    return code

allocation *allocation_at(const void *address, size_t size = 1) {
    auto after = state.allocations.upper_bound((const char *)address);
    if (after == state.allocations.begin())
        return nullptr;
    auto &[start, found] = *--after;
    return (const char *)address + size <= start + found.size ? &found : nullptr;
}

bool is_on_this_device(const void *address, size_t size = 1) {
    allocation *found = allocation_at(address, size);
    return found && found->owner == context;
}

void with_access(const std::vector<const void *> &addresses, std::function<void()> work) {
    for (int protection : {PROT_READ | PROT_WRITE, PROT_NONE}) {
        for (const void *address : addresses)
            if (allocation *found = allocation_at(address))
                mprotect(found->pages, found->length, protection);
        if (protection != PROT_NONE)
            work();
    }
}

// Subnormal operands and results become zero.
void with_flushing(std::function<void()> work) {
#if defined(__x86_64__)
    unsigned mode = _mm_getcsr();
    _mm_setcsr(0x9fc0);
    work();
    _mm_setcsr(mode);
#else
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    __asm__ volatile("msr fpcr, %0" : : "r"(uint64_t{1} << 24));
    work();
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#endif
}

// Backwards, so that nothing can rely on the order of threads.
void run_grid(device *where, uint32_t blocks, uint32_t threads, std::function<void()> thread) {
    if (where->flaw == emulated::IDLE_KERNELS)
        return;
    emulated::running = {{}, {}, {threads}, {blocks}, where->flaw};
    for (uint32_t block = blocks - (where->flaw == emulated::IDLE_LAST_BLOCK); block--;) {
        for (uint32_t index = threads; index--;) {
            emulated::running.block.x = block;
            emulated::running.thread.x = index;
            thread();
        }
    }
}

void drain(stream &queued) {
    for (auto &work : queued.queue)
        work();
    queued.queue.clear();
}

stream *own_stream(void *handle) {
    auto found = state.streams.find(handle);
    return found != state.streams.end() && found->second.owner == context ? &found->second
                                                                          : nullptr;
}

int64_t bytes_held() {
    int64_t bytes = 0;
    for (auto &[start, held] : state.allocations)
        bytes += held.size;
    return bytes;
}

aclError launch(void *handle, uint32_t blocks, uint32_t threads, std::vector<const void *> pointers,
                std::function<void()> thread) {
    ENTER(CONTEXT);
    if (blocks < 1 || blocks > 65535 || threads < 1 || threads > 2048)
        return violate(BAD_ARGUMENT, "a launch outside the grid's limits");
    if (!own_stream(handle))
        return violate(BAD_ARGUMENT, "a launch on another context's stream");
    for (const void *pointer : pointers)
        if (pointer && !is_on_this_device(pointer))
            return violate(BAD_ARGUMENT, "a kernel argument outside this device's memory");
    device *where = context;
    where->launches++;
    own_stream(handle)->queue.push_back([=] {
        with_access(pointers,
                    [&] { with_flushing([&] { run_grid(where, blocks, threads, thread); }); });
    });
    return ACL_SUCCESS;
}
} // namespace

void emulated::enqueue(void *stream, uint32_t blocks, uint32_t threads,
                       std::vector<const void *> pointers, std::function<void()> thread) {
    launch(stream, blocks, threads, pointers, thread); // an error waits in last_error
}

aclError aclInit(const char *) {
    ENTER(NOTHING);
    if (state.process)
        return ACL_ERROR_REPEAT_INITIALIZE;
    state.process = getpid();
    return ACL_SUCCESS;
}

aclError aclrtGetDeviceCount(uint32_t *count) {
    ENTER(RUNTIME);
    *count = state.numbers["devices"];
    return *count ? ACL_SUCCESS : refuse(NO_DEVICE, "no device");
}

const char *aclrtGetSocName() {
    std::lock_guard<std::mutex> lock(turn);
    return enter(__func__, RUNTIME) ? nullptr : state.chip.c_str();
}

aclError aclrtGetDeviceInfo(uint32_t, aclrtDevAttr, int64_t *value) {
    ENTER(RUNTIME);
    *value = state.numbers["cores"];
    return ACL_SUCCESS;
}

aclError aclrtSetDevice(int32_t index) {
    ENTER(RUNTIME);
    if (index < 0 || index >= state.numbers["devices"])
        return violate(BAD_DEVICE, "no such device");
    context = &state.devices[index];
    return ACL_SUCCESS;
}

aclError aclrtGetCurrentContext(aclrtContext *current) {
    ENTER(RUNTIME);
    *current = context;
    return context ? ACL_SUCCESS : refuse(NO_CONTEXT, "no context");
}

aclError aclrtSetCurrentContext(aclrtContext wanted) {
    ENTER(RUNTIME);
    if (!wanted)
        return violate(NO_CONTEXT, "a context cannot be unset");
    context = (device *)wanted;
    return ACL_SUCCESS;
}

aclError aclrtCreateStream(aclrtStream *handle) {
    ENTER(CONTEXT);
    *handle = (void *)state.numbers[__func__];
    state.streams[*handle] = {context, {}};
    return ACL_SUCCESS;
}

aclError aclrtSynchronizeStream(aclrtStream handle) {
    std::lock_guard<std::mutex> lock(turn);
    aclError code = enter(__func__, CONTEXT);
    stream *queued = own_stream(handle);
    if (!queued)
        return violate(BAD_ARGUMENT, "a wait for another context's stream");
    if (code) // a kernel fault ends the queue
        queued->queue.clear();
    drain(*queued);
    return code;
}

aclError aclrtDestroyStream(aclrtStream handle) {
    ENTER(CONTEXT);
    if (!own_stream(handle) || !own_stream(handle)->queue.empty())
        return violate(BAD_ARGUMENT, "destroying a stream that is busy or another context's");
    state.streams.erase(handle);
    return ACL_SUCCESS;
}

aclError aclrtSynchronizeDevice() {
    ENTER(CONTEXT);
    for (auto &[handle, queued] : state.streams)
        if (queued.owner == context)
            drain(queued);
    return ACL_SUCCESS;
}

aclError aclrtMalloc(void **address, size_t size, aclrtMemMallocPolicy) {
    ENTER(CONTEXT);
    if (size == 0)
        return violate(BAD_ARGUMENT, "an allocation of no bytes");
    int64_t held = bytes_held() + size;
    if (held > state.numbers["memory"])
        return refuse(ACL_ERROR_RT_MEMORY_ALLOCATION, "EL0004: out of device memory");
    state.numbers["most bytes"] = std::max(state.numbers["most bytes"], held);
    size_t length = (size + PAGE - 1) / PAGE * PAGE;
    char *pages = (char *)mmap(nullptr, length + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    char *start = pages + (length - size) / 8 * 8;
    state.allocations[start] = {context, size, pages, length};
    with_access({start}, [&] { memset(start, 0xcd, size); });
    *address = start;
    return ACL_SUCCESS;
}

aclError aclrtFree(void *address) {
    ENTER(CONTEXT);
    auto found = state.allocations.find((char *)address);
    if (found == state.allocations.end())
        return violate(BAD_ARGUMENT, "freeing what was not allocated");
    munmap(found->second.pages, found->second.length + PAGE);
    state.allocations.erase(found);
    return ACL_SUCCESS;
}

aclError aclrtMemcpy(void *to, size_t room, const void *from, size_t size, aclrtMemcpyKind kind) {
    ENTER(CONTEXT);
    const void *on_device = kind == ACL_MEMCPY_HOST_TO_DEVICE ? to : from;
    const void *on_host = kind == ACL_MEMCPY_HOST_TO_DEVICE ? from : to;
    if (size > room || !is_on_this_device(on_device, size) || allocation_at(on_host))
        return violate(BAD_ARGUMENT, "a copy out of bounds or in the wrong direction");
    with_access({on_device}, [&] { memcpy(to, from, size); });
    return ACL_SUCCESS;
}

aclError aclrtPointerGetAttributes(const void *address, aclrtPtrAttributes *attributes) {
    ENTER(CONTEXT);
    attributes->location.type =
        allocation_at(address) ? ACL_MEM_LOCATION_TYPE_DEVICE : ACL_MEM_LOCATION_TYPE_HOST;
    return ACL_SUCCESS;
}

aclError aclrtGetLastError(aclrtLastErrLevel) { return std::exchange(last_error, ACL_SUCCESS); }

const char *aclGetRecentErrMsg() { return message.empty() ? nullptr : message.c_str(); }

// The tests' controls, for use while no request is running.
#pragma GCC visibility push(default)
extern "C" {
void emulator_reset() {
    for (auto &[start, held] : state.allocations)
        munmap(held.pages, held.length + PAGE);
    state = machine();
    context = nullptr;
}

void emulator_set(const char *name, int64_t value) { state.numbers[name] = value; }
void emulator_set_chip(const char *name) { state.chip = name; }
void emulator_set_defect(int index, int flaw) {
    state.devices[index].flaw = emulated::defect(flaw);
}

// Fails one call of that name, after `successes` more.
void emulator_fail(const char *call, int64_t successes, aclError code) {
    state.failures[call] = {state.numbers[call] + successes, code};
}

// A setting, "most bytes", or how often the call of that name was made.
int64_t emulator_get(const char *name) { return state.numbers[name]; }
int64_t emulator_launches(int index) { return state.devices[index].launches; }
int64_t emulator_resources() { return state.allocations.size() + state.streams.size(); }
const char *emulator_violations() { return state.violations.c_str(); }

// Queues work as a tensor's owner would.
void emulator_queue_memset(aclrtStream handle, void *address, int byte, size_t size) {
    state.streams.at(handle).queue.push_back(
        [=] { with_access({address}, [&] { memset(address, byte, size); }); });
}
}
#pragma GCC visibility pop
