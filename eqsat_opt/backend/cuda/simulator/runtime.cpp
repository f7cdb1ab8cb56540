// Runs a kernel's blocks one after another, with a fiber for each thread, and watches its memory accesses.
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#include <unordered_map>
#include <vector>

struct Index { unsigned x; };
Index blockIdx, threadIdx;

// Weak, since the section exists only if some kernel has shared memory.
extern char __start_shared_memory[] __attribute__((weak, visibility("hidden")));
extern char __stop_shared_memory[] __attribute__((weak, visibility("hidden")));

// These two mirror the structures in __init__.py.
struct Report {
  int64_t global_requests, global_bytes, vector_bytes, sectors, missed_sectors, shared_requests, bank_conflicts;
  char fault[200];
};

struct Job {
  void (*kernel)(void**);
  void** arrays;
  const int64_t* sizes;
  int64_t array_count, first_block, end_block, threads, measures;
};

namespace {

constexpr int kWarp = 32, kSectorBytes = 32, kBankBytes = 4, kVectorBytes = 16;
constexpr int64_t kCachedSectors = (4 << 20) / kSectorBytes;
constexpr size_t kStackBytes = 128 << 10;

struct Fiber {
  jmp_buf context;
  char* stack = nullptr;
  bool is_done = false;
  uint64_t steps = 0;
  int shuffle_mask = 0;  // not 0 while it waits in a shuffle
  uint64_t offered = 0, received = 0;
};

// What the lanes of one warp ask for when they reach the same access for the same time in a step.
struct Request {
  uintptr_t addresses[kWarp] = {};
};

struct Site {
  const void* caller;
  int bytes;
  bool is_shared;
  uint64_t times[kWarp] = {};
  std::unordered_map<uint64_t, Request> requests = {};
};

// Who last wrote and read a byte of shared memory, and between which barriers.
struct Use {
  int64_t write_phase = -1, read_phase = -1;
  int writer = 0, reader = 0;
};
constexpr int kSeveralThreads = -1;

const Job* job;
Report* report;
jmp_buf scheduler;
std::vector<Fiber> fibers;
std::vector<Site> sites;
std::vector<Use> uses;
std::unordered_map<uintptr_t, int64_t> arrivals;  // for each sector, how many had missed when it entered the cache
int64_t phase, first_phase_of_block;

// Unlike swapcontext, these jumps make no system call.
__attribute__((noinline)) void switch_fiber(jmp_buf from, jmp_buf to) {
  if (!_setjmp(from)) _longjmp(to, 1);
}

[[noreturn]] void fail(const char* what) {
  snprintf(report->fault, sizeof report->fault, "%s in block %u, thread %u", what, blockIdx.x, threadIdx.x);
  _longjmp(scheduler, 1);
}

bool note_skipped(const char* what) {
  snprintf(report->fault, sizeof report->fault, "a %s that some threads skip in block %u", what, blockIdx.x);
  return false;
}

// A fiber serves the same thread of every block.
void run_fiber() {
  for (Fiber& fiber = fibers[threadIdx.x];; fiber.is_done = true) {
    switch_fiber(fiber.context, scheduler);
    job->kernel(job->arrays);
  }
}

__attribute__((noinline)) void start_fiber(Fiber& fiber) {
  ucontext_t start;
  getcontext(&start);
  start.uc_stack.ss_sp = fiber.stack;
  start.uc_stack.ss_size = kStackBytes;
  start.uc_link = nullptr;
  makecontext(&start, run_fiber, 0);
  if (!_setjmp(scheduler)) setcontext(&start);
}

bool lies_in(uintptr_t address, int bytes, const void* start, uintptr_t size) {
  const uintptr_t offset = address - uintptr_t(start);
  return offset < size && offset + bytes <= size;
}

void check_shared(uintptr_t address, int bytes, bool is_store) {
  const int thread = threadIdx.x;
  Use* const first = &uses[address - uintptr_t(__start_shared_memory)];
  for (Use* use = first; use < first + bytes; ++use) {
    const bool follows_write = use->write_phase == phase && use->writer != thread;
    const bool follows_read = use->read_phase == phase && use->reader != thread;
    if (follows_write || (is_store && follows_read)) fail("a race on shared memory");
    if (is_store) {
      use->write_phase = phase, use->writer = thread;
    } else {
      if (use->write_phase < first_phase_of_block) fail("a read of shared memory that nothing has written");
      use->read_phase = phase, use->reader = follows_read ? kSeveralThreads : thread;
    }
  }
}

void record(const void* caller, uintptr_t address, int bytes, bool is_shared) {
  Site* site = nullptr;
  for (Site& known : sites)
    if (known.caller == caller) site = &known;
  if (!site) site = &sites.emplace_back(Site{caller, bytes, is_shared});
  const int lane = threadIdx.x % kWarp;
  const uint64_t step = fibers[threadIdx.x].steps << 32;
  uint64_t& time = site->times[lane];
  time = time < step ? step : time + 1;
  site->requests[time].addresses[lane] = address;
}

// The distinct aligned units of `unit_bytes` that some lanes touch. Returns how many there are.
int distinct_units(const uintptr_t* addresses, int lanes, int unit_bytes, uintptr_t* units) {
  int count = 0;
  for (int lane = 0; lane < lanes; ++lane) {
    if (!addresses[lane]) continue;
    int at = 0;
    for (units[count] = addresses[lane] / unit_bytes; units[at] != units[count];) ++at;
    count += at == count;
  }
  return count;
}

// Requests of 8 and 16 bytes a lane are served half and a quarter of a warp at a time.
void count_bank_conflicts(const Request& request, int bytes) {
  const int unit_bytes = bytes < kBankBytes ? kBankBytes : bytes, lanes = kWarp * kBankBytes / unit_bytes;
  for (int first = 0; first < kWarp; first += lanes) {
    uintptr_t units[kWarp + 1];
    int in_bank[kWarp] = {}, passes = 1;
    for (int at = distinct_units(request.addresses + first, lanes, unit_bytes, units); at--;)
      if (++in_bank[units[at] % lanes] > passes) ++passes;
    report->bank_conflicts += passes - 1;
  }
}

void count_sectors(const Request& request) {
  uintptr_t sectors[kWarp + 1];
  for (int at = distinct_units(request.addresses, kWarp, kSectorBytes, sectors); at--; ++report->sectors) {
    int64_t& arrival = arrivals[sectors[at]];
    if (!arrival || report->missed_sectors - arrival >= kCachedSectors) arrival = ++report->missed_sectors;
  }
}

void finish_warp() {
  for (Site& site : sites) {
    for (const auto& [time, request] : site.requests) {
      ++(site.is_shared ? report->shared_requests : report->global_requests);
      if (site.is_shared) count_bank_conflicts(request, site.bytes);
      else count_sectors(request);
    }
    site.requests.clear();
    memset(site.times, 0, sizeof site.times);
  }
}

// Runs the lanes of a warp up to their next barrier, meeting at each shuffle. Returns false after a fault.
bool run_warp(int first) {
  Fiber* const lanes = &fibers[first];
  const int count = job->threads - first < kWarp ? job->threads - first : kWarp;
  for (;;) {
    int waiting = 0;
    for (int lane = 0; lane < count; ++lane) {
      threadIdx.x = first + lane;
      switch_fiber(scheduler, lanes[lane].context);
      if (report->fault[0]) return false;
      waiting += lanes[lane].shuffle_mask != 0;
    }
    if (!waiting) return finish_warp(), true;
    if (waiting < kWarp) return note_skipped("shuffle");
    for (int lane = 0; lane < kWarp; ++lane) lanes[lane].received = lanes[(lane ^ lanes[lane].shuffle_mask) % kWarp].offered;
  }
}

// Runs each warp up to its next barrier, again and again. Returns false after a fault.
bool run_block() {
  for (Fiber& fiber : fibers) fiber.is_done = false;
  for (first_phase_of_block = ++phase;; ++phase) {
    int64_t done = 0;
    for (int first = 0; first < job->threads; first += kWarp)
      if (!run_warp(first)) return false;
    for (const Fiber& fiber : fibers) done += fiber.is_done;
    if (done == job->threads) return true;
    if (done) return note_skipped("barrier");
  }
}

}  // namespace

void __syncthreads() { switch_fiber(fibers[threadIdx.x].context, scheduler); }

void next_step() { ++fibers[threadIdx.x].steps; }

unsigned long long shuffle_xor(unsigned long long value, int mask) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.offered = value, fiber.shuffle_mask = mask;
  switch_fiber(fiber.context, scheduler);
  fiber.shuffle_mask = 0;
  return fiber.received;
}

void on_access(const void* pointer, int bytes, bool is_store) {
  const uintptr_t address = uintptr_t(pointer);
  const bool is_shared = lies_in(address, bytes, __start_shared_memory, uses.size());
  if (address % bytes) fail("a misaligned access");
  if (is_shared) {
    check_shared(address, bytes, is_store);
  } else {
    int64_t array = 0;
    while (array < job->array_count && !lies_in(address, bytes, job->arrays[array], job->sizes[array])) ++array;
    if (array == job->array_count) fail(is_store ? "a store out of bounds" : "a load out of bounds");
    report->global_bytes += bytes;
    if (bytes == kVectorBytes) report->vector_bytes += bytes;
  }
  if (job->measures) record(__builtin_return_address(0), address, bytes, is_shared);
}

extern "C" void launch(const Job* given_job, Report* given_report) {
  job = given_job, report = given_report;
  sites.clear();
  arrivals.clear();
  uses.assign(__stop_shared_memory - __start_shared_memory, Use());
  fibers.assign(job->threads, Fiber());
  char* const stacks = new char[job->threads * kStackBytes];
  for (threadIdx.x = 0; threadIdx.x < job->threads; ++threadIdx.x) {
    fibers[threadIdx.x].stack = stacks + threadIdx.x * kStackBytes;
    start_fiber(fibers[threadIdx.x]);
  }
  for (blockIdx.x = job->first_block; blockIdx.x < job->end_block && run_block();) ++blockIdx.x;
  delete[] stacks;
}
