#include "shardwright/runtime/cuda/cuda_device.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <cstddef>

#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/runtime/cuda/host_stream.h"

namespace shardwright::cuda {
namespace {

class CudaEvent : public Event {
 public:
  CudaEvent(int gpu, cudaEvent_t handle) : gpu_(gpu), handle_(handle) {}
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent() override {
    if (SelectGpu(gpu_).ok()) cudaEventDestroy(handle_);
  }

  static cudaEvent_t Handle(Event& event) {
    return static_cast<CudaEvent&>(event).handle_;
  }

 private:
  int gpu_;
  cudaEvent_t handle_;
};

}  // namespace

absl::Status Check(cudaError_t error, std::string_view call) {
  if (error == cudaSuccess) return absl::OkStatus();
  // Clears it, or the next library to ask would take it for its own.
  cudaGetLastError();
  return {error == cudaErrorMemoryAllocation
              ? absl::StatusCode::kResourceExhausted
              : absl::StatusCode::kInternal,
          absl::StrCat(call, ": ", cudaGetErrorString(error))};
}

absl::Status SelectGpu(int gpu) {
  return Check(cudaSetDevice(gpu), "cudaSetDevice");
}

absl::StatusOr<int> ArchitectureOf(int gpu) {
  cudaDeviceProp properties;
  SW_RETURN_IF_ERROR(Check(cudaGetDeviceProperties(&properties, gpu),
                           "cudaGetDeviceProperties"));
  return (10 * properties.major) + properties.minor;
}

CudaStream::~CudaStream() {
  // cudaStreamDestroy alone would not wait.
  CudaStream::Synchronize().IgnoreError();
  cudaStreamDestroy(handle_);
}

absl::StatusOr<bool> CudaStream::Idle() const {
  SW_RETURN_IF_ERROR(Select());
  const cudaError_t state = cudaStreamQuery(handle_);
  if (state == cudaErrorNotReady) return false;
  SW_RETURN_IF_ERROR(Check(state, "cudaStreamQuery"));
  return true;
}

absl::Status CudaStream::Copy(void* to, const void* from, int64_t bytes) {
  SW_RETURN_IF_ERROR(Select());
  return Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handle_),
               "cudaMemcpyAsync");
}

absl::Status CudaStream::Memset(void* to, uint8_t value, int64_t bytes) {
  SW_RETURN_IF_ERROR(Select());
  return Check(cudaMemsetAsync(to, value, bytes, handle_), "cudaMemsetAsync");
}

absl::Status CudaStream::Record(Event& event) {
  SW_RETURN_IF_ERROR(Select());
  return Check(cudaEventRecord(CudaEvent::Handle(event), handle_),
               "cudaEventRecord");
}

absl::Status CudaStream::Wait(Event& event) {
  SW_RETURN_IF_ERROR(Select());
  return Check(cudaStreamWaitEvent(handle_, CudaEvent::Handle(event),
                                   cudaEventWaitDefault),
               "cudaStreamWaitEvent");
}

absl::Status CudaStream::Synchronize() {
  SW_RETURN_IF_ERROR(Select());
  return Check(cudaStreamSynchronize(handle_), "cudaStreamSynchronize");
}

absl::StatusOr<Stream::Launch> CudaStream::Capture(const Launch& launch) {
  SW_RETURN_IF_ERROR(Select());
  // In this mode, other ranks' threads may go on calling what they like.
  SW_RETURN_IF_ERROR(
      Check(cudaStreamBeginCapture(handle_, cudaStreamCaptureModeThreadLocal),
            "cudaStreamBeginCapture"));
  absl::Status status = launch();
  cudaGraph_t graph = nullptr;
  status.Update(
      Check(cudaStreamEndCapture(handle_, &graph), "cudaStreamEndCapture"));
  cudaGraphExec_t executable = nullptr;
  if (status.ok()) {
    status = Check(cudaGraphInstantiate(&executable, graph, 0),
                   "cudaGraphInstantiate");
  }
  if (graph != nullptr) cudaGraphDestroy(graph);
  SW_RETURN_IF_ERROR(status);
  const std::shared_ptr<CUgraphExec_st> owner(executable, cudaGraphExecDestroy);
  // Upload the graph now, or the first launch would do so with collectives
  // under way.
  SW_RETURN_IF_ERROR(
      Check(cudaGraphUpload(executable, handle_), "cudaGraphUpload"));
  return Launch([this, owner] {
    SW_RETURN_IF_ERROR(Select());
    return Check(cudaGraphLaunch(owner.get(), handle_), "cudaGraphLaunch");
  });
}

// A launch into a capture loads the code, and touches no memory. If nothing can
// be captured, the first real launch loads it.
void CudaStream::LoadCode(const Launch& launch) {
  Capture(launch).IgnoreError();
}

void CudaStream::BeginRange(const char* name) { nvtxRangePushA(name); }

void CudaStream::EndRange() { nvtxRangePop(); }

absl::StatusOr<Memory> CudaDevice::Allocate(int64_t bytes, MemoryKind kind) {
  SW_RETURN_IF_ERROR(SelectGpu(gpu_));
  const bool host = kind == MemoryKind::kHost;
  const size_t size = std::max<int64_t>(bytes, 1);
  void* data = nullptr;
  const cudaError_t error =
      host ? cudaHostAlloc(&data, size, cudaHostAllocPortable)
           : cudaMalloc(&data, size);
  if (error == cudaErrorMemoryAllocation && !host) {
    return Check(error, absl::StrCat("GPU ", gpu_, " has no room for ",
                                     FormatBytes(bytes),
                                     "; stop other programs that use it, or "
                                     "lower memory.device"));
  }
  SW_RETURN_IF_ERROR(
      Check(error, absl::StrCat("allocating ", FormatBytes(bytes), " of ",
                                host ? "pinned host" : "GPU", " memory")));
  return Memory(static_cast<std::byte*>(data),
                [gpu = gpu_, host](std::byte* memory) {
                  SelectGpu(gpu).IgnoreError();
                  (host ? cudaFreeHost : cudaFree)(memory);
                });
}

absl::StatusOr<std::unique_ptr<Stream>> CudaDevice::CreateStream(
    StreamKind kind) {
  SW_RETURN_IF_ERROR(SelectGpu(gpu_));
  int least = 0;
  int greatest = 0;
  SW_RETURN_IF_ERROR(Check(cudaDeviceGetStreamPriorityRange(&least, &greatest),
                           "cudaDeviceGetStreamPriorityRange"));
  cudaStream_t handle = nullptr;
  SW_RETURN_IF_ERROR(
      Check(cudaStreamCreateWithPriority(
                &handle, cudaStreamNonBlocking,
                kind == StreamKind::kTransfer ? greatest : least),
            "cudaStreamCreateWithPriority"));
  return std::make_unique<CudaStream>(gpu_, handle);
}

absl::StatusOr<std::unique_ptr<Stream>> CudaDevice::CreateHostStream(
    int threads) {
  return cuda::CreateHostStream(*this, threads);
}

absl::StatusOr<std::unique_ptr<Event>> CudaDevice::CreateEvent() {
  SW_RETURN_IF_ERROR(SelectGpu(gpu_));
  cudaEvent_t handle = nullptr;
  SW_RETURN_IF_ERROR(
      Check(cudaEventCreateWithFlags(&handle, cudaEventDisableTiming),
            "cudaEventCreateWithFlags"));
  return std::make_unique<CudaEvent>(gpu_, handle);
}

}  // namespace shardwright::cuda
