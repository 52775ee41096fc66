// Stand-ins for the functions of the CUDA runtime that the project calls.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <limits>
#include <optional>
#include <vector>

#include "shardwright/tests/rig/cuda_language.h"
#include "shardwright/tests/rig/machine.h"

namespace shardwright::rig {
namespace {

constexpr int kGreatestPriority = -5;
constexpr int kDefaultSharedBytes = 48 << 10;

struct Event {
  using Time = std::optional<std::chrono::steady_clock::time_point>;

  int gpu;
  bool timed;
  Mark mark;
  std::shared_ptr<Time> reached;  // Of the latest record, if it is timed.
};

std::map<cudaEvent_t, std::unique_ptr<Event>> events;
// The dynamic shared memory that each kernel may have on each GPU.
std::map<std::pair<int, const void*>, int> shared_limits;

int& SharedLimit(const void* function) {
  return shared_limits
      .try_emplace({CurrentGpu(), function}, kDefaultSharedBytes)
      .first->second;
}

Machine& TheMachine() { return Machine::Get(); }

bool IsGpu(int gpu) { return gpu >= 0 && gpu < TheMachine().options.gpus; }

cudaError_t Allocate(void** data, size_t bytes, int place) {
  const Call call;
  *data = TheMachine().Allocate(bytes, place);
  return *data == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
}

// Freeing waits for the current GPU's work.
cudaError_t Free(void* data, bool pinned) {
  Call call;
  Machine& machine = TheMachine();
  if (!machine.IsAllocation(data) ||
      (machine.PlaceOf(data, 1) == kPinned) != pinned) {
    return Refuse(cudaErrorInvalidValue, "freeing what was not so allocated");
  }
  for (const auto& [handle, queue] : std::map(machine.streams)) {
    if (queue->gpu != CurrentGpu()) continue;
    call.Await(EndOf(queue->captures_for ? queue->captures_for : queue));
  }
  machine.Free(data);
  return cudaSuccess;
}

template <typename Body>
cudaError_t WithStream(cudaStream_t stream, const Body& body) {
  Call call;
  const std::shared_ptr<Queue> queue = TheMachine().FindStream(stream);
  if (queue == nullptr) {
    return Refuse(cudaErrorInvalidResourceHandle, "not a live stream");
  }
  const cudaError_t error = body(call, queue);
  return TheMachine().fault == cudaSuccess ? error : TheMachine().fault;
}

template <typename Body>
cudaError_t WithEvent(cudaStream_t stream, cudaEvent_t handle,
                      const Body& body) {
  return WithStream(stream, [&](Call& /*call*/, const auto& queue) {
    const auto event = events.find(handle);
    if (queue->captures_for != nullptr) {
      return Refuse(cudaErrorStreamCaptureUnsupported,
                    "events in a capture are not emulated");
    }
    return event == events.end()
               ? Refuse(cudaErrorInvalidResourceHandle, "not a live event")
               : body(queue, *event->second);
  });
}

bool IsWithin(const dim3& size, const dim3& limit) {
  return std::min({size.x, size.y, size.z}) >= 1 && size.x <= limit.x &&
         size.y <= limit.y && size.z <= limit.z;
}

}  // namespace

cudaError_t Launch(const cudaLaunchConfig_t& config, const void* function,
                   std::function<void()> body) {
  return WithStream(config.stream, [&](Call& /*call*/, const auto& queue) {
    const dim3& block = config.blockDim;
    if (queue->gpu != CurrentGpu()) {
      return Refuse(cudaErrorInvalidResourceHandle,
                    "a launch on a stream of a GPU that is not current");
    }
    if (!IsWithin(config.gridDim,
                  {std::numeric_limits<int32_t>::max(), 65535, 65535}) ||
        !IsWithin(block, {1024, 1024, 64}) ||
        block.x * block.y * block.z > kMaxBlockThreads) {
      return Refuse(cudaErrorInvalidConfiguration, "a grid beyond the limits");
    }
    if (std::cmp_greater(config.dynamicSmemBytes, SharedLimit(function))) {
      return Refuse(cudaErrorInvalidValue,
                    "more shared memory than the kernel was allowed");
    }
    if (queue->captures_for == nullptr) ++TheMachine().launches.kernels;
    queue->tasks.push_back([config, gpu = queue->gpu, body = std::move(body)] {
      Machine& machine = TheMachine();
      if (machine.fault != cudaSuccess) return true;
      machine.ExposeTo(gpu);
      if (const char* rule = RunGrid(config, machine.options.reverse, body)) {
        machine.fault = Refuse(cudaErrorLaunchFailure, rule);
      }
      return true;
    });
    return cudaSuccess;
  });
}

// With C linkage these are the functions that NVIDIA's header declares.
extern "C" {

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorInvalidValue:
      return "invalid argument";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInvalidResourceHandle:
      return "invalid resource handle";
    case cudaErrorLaunchFailure:
      return "unspecified launch failure";
    default:
      return "an error of the emulated CUDA runtime";
  }
}

// Each stand-in returns its error, and none keeps it.
cudaError_t cudaGetLastError() {
  const Call call;
  return TheMachine().fault;
}

cudaError_t cudaDriverGetVersion(int* version) {
  const Call call;
  *version = TheMachine().options.driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  const Call call;
  const Options& options = TheMachine().options;
  if (options.driver_version / 1000 < CUDART_VERSION / 1000) {
    return cudaErrorInsufficientDriver;
  }
  *count = options.gpus;
  return options.gpus == 0 ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  const Call call;
  if (!IsGpu(gpu)) return cudaErrorInvalidDevice;
  const Options& options = TheMachine().options;
  *properties = {};
  std::snprintf(properties->name, sizeof(properties->name), "%s", options.card);
  properties->major = options.architecture / 10;
  properties->minor = options.architecture % 10;
  properties->multiProcessorCount = 100;
  properties->totalGlobalMem = TheMachine().options.gpu_bytes;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute,
                                   int gpu) {
  const Call call;
  if (!IsGpu(gpu)) return cudaErrorInvalidDevice;
  if (attribute != cudaDevAttrClockRate) return cudaErrorInvalidValue;
  *value = 1'500'000;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  const Call call;
  if (!IsGpu(gpu)) return cudaErrorInvalidDevice;
  CurrentGpu() = gpu;
  return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  const Call call;
  if (flags != 0) return cudaErrorInvalidValue;
  if (!IsGpu(peer) || peer == CurrentGpu()) return cudaErrorInvalidDevice;
  if (!TheMachine().options.peer_access) return cudaErrorPeerAccessUnsupported;
  return TheMachine().peers.emplace(CurrentGpu(), peer).second
             ? cudaSuccess
             : cudaErrorPeerAccessAlreadyEnabled;
}

cudaError_t cudaMalloc(void** data, size_t bytes) {
  return Allocate(data, bytes, CurrentGpu());
}

cudaError_t cudaHostAlloc(void** data, size_t bytes, unsigned /*flags*/) {
  return Allocate(data, bytes, kPinned);
}

cudaError_t cudaFree(void* data) { return Free(data, /*pinned=*/false); }

cudaError_t cudaFreeHost(void* data) { return Free(data, /*pinned=*/true); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const Call call;
  const Options& options = TheMachine().options;
  *total = options.gpu_bytes;
  *free = *total - TheMachine().UsedBytes(CurrentGpu()) -
          options.foreign_bytes -
          (options.communicator_bytes * CommunicatorsOn(CurrentGpu()));
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  return WithStream(stream, [&](Call& call, const auto& queue) {
    const int to_place = TheMachine().PlaceOf(to, bytes);
    const int from_place = TheMachine().PlaceOf(from, bytes);
    const auto [low, high] = std::minmax(
        {reinterpret_cast<uintptr_t>(to), reinterpret_cast<uintptr_t>(from)});
    if (kind != cudaMemcpyDefault || to_place == kOverrun ||
        from_place == kOverrun || high - low < bytes) {
      return Refuse(cudaErrorInvalidValue,
                    "a copy overlaps, leaves its allocation, or names a kind");
    }
    // The call stages a pageable source, and waits for a pageable destination.
    std::vector<char> staged;
    if (from_place == kPageable && to_place >= 0) {
      staged.assign(static_cast<const char*>(from),
                    static_cast<const char*>(from) + bytes);
    }
    queue->tasks.push_back([=, staged = std::move(staged)] {
      TheMachine().ExposeAll();
      std::memcpy(to, staged.empty() ? from : staged.data(), bytes);
      return true;
    });
    if (to_place == kPageable || (to_place < 0 && from_place < 0)) {
      call.Await(EndOf(queue));
    }
    return cudaSuccess;
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes,
                            cudaStream_t stream) {
  return WithStream(stream, [&](Call& /*call*/, const auto& queue) {
    if (TheMachine().PlaceOf(to, bytes) != queue->gpu) {
      return Refuse(cudaErrorInvalidValue, "a memset outside the GPU's memory");
    }
    queue->tasks.push_back([=, gpu = queue->gpu] {
      TheMachine().ExposeTo(gpu);
      std::memset(to, value, bytes);
      return true;
    });
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = kGreatestPriority;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream,
                                         unsigned /*flags*/, int priority) {
  const Call call;
  auto queue = std::make_shared<Queue>(
      Queue{CurrentGpu(), std::clamp(priority, kGreatestPriority, 0)});
  *stream = reinterpret_cast<cudaStream_t>(queue.get());
  TheMachine().streams[*stream] = std::move(queue);
  return cudaSuccess;
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return WithStream(stream, [&](Call& /*call*/, const auto& queue) {
    *priority = queue->priority;
    return cudaSuccess;
  });
}

// It does not wait, so work that nothing else waits for never runs.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return WithStream(stream, [&](Call& /*call*/, const auto& /*queue*/) {
    TheMachine().streams.erase(stream);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return WithStream(stream, [](Call& call, const auto& queue) {
    call.Await(EndOf(queue));
    return cudaSuccess;
  });
}

// Work that this call sets going is not ready until the next.
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return WithStream(stream, [](Call& /*call*/, const auto& queue) {
    if (queue->tasks.empty()) return cudaSuccess;
    Machine::Reach(EndOf(queue));
    return cudaErrorNotReady;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* handle, unsigned flags) {
  const Call call;
  auto event = std::make_unique<Event>(
      Event{CurrentGpu(), (flags & cudaEventDisableTiming) == 0});
  *handle = reinterpret_cast<cudaEvent_t>(event.get());
  events[*handle] = std::move(event);
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t handle) {
  const Call call;
  return events.erase(handle) == 1
             ? cudaSuccess
             : Refuse(cudaErrorInvalidResourceHandle, "not a live event");
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t stream) {
  return WithEvent(stream, handle, [](const auto& queue, Event& event) {
    if (event.gpu != queue->gpu) {
      return Refuse(cudaErrorInvalidResourceHandle,
                    "an event recorded on another GPU's stream");
    }
    if (event.timed) {
      event.reached = std::make_shared<Event::Time>();
      queue->tasks.push_back([time = event.reached] {
        *time = std::chrono::steady_clock::now() + Machine::Get().clock_lead;
        return true;
      });
    }
    event.mark = EndOf(queue);
    return cudaSuccess;
  });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start,
                                 cudaEvent_t end) {
  const Call call;
  const auto from = events.find(start);
  const auto to = events.find(end);
  if (from == events.end() || to == events.end() ||
      from->second->reached == nullptr || to->second->reached == nullptr ||
      from->second->gpu != to->second->gpu) {
    return Refuse(cudaErrorInvalidResourceHandle,
                  "not two recorded events of one GPU, with timing");
  }
  const Event::Time& first = *from->second->reached;
  const Event::Time& second = *to->second->reached;
  if (!first || !second) return cudaErrorNotReady;
  *ms = std::chrono::duration<float, std::milli>(*second - *first).count();
  return cudaSuccess;
}

// It runs no work, so a thread that watches leaves the others' order alone.
cudaError_t cudaEventQuery(cudaEvent_t handle) {
  const Call call;
  const auto event = events.find(handle);
  if (event == events.end()) {
    return Refuse(cudaErrorInvalidResourceHandle, "not a live event");
  }
  const Mark& mark = event->second->mark;
  return mark.queue == nullptr || mark.queue->finished >= mark.tasks
             ? cudaSuccess
             : cudaErrorNotReady;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t handle,
                                unsigned /*flags*/) {
  return WithEvent(stream, handle, [](const auto& queue, Event& event) {
    queue->tasks.push_back(
        [mark = event.mark] { return Machine::Reach(mark); });
    return cudaSuccess;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes,
                                  const void* function) {
  const Call call;
  *attributes = {};
  attributes->maxDynamicSharedSizeBytes = SharedLimit(function);
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* function,
                                 cudaFuncAttribute attribute, int value) {
  const Call call;
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize ||
      value > kMaxSharedBytes) {
    return Refuse(cudaErrorInvalidValue,
                  "more shared memory than every supported GPU has");
  }
  SharedLimit(function) = value;
  return cudaSuccess;
}

}  // extern "C"
}  // namespace shardwright::rig
