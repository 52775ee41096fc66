// A GPU as a device. CUDA keeps the current GPU per thread and any thread may
// call, so every call selects its own.

#ifndef SHARDWRIGHT_RUNTIME_CUDA_CUDA_DEVICE_H_
#define SHARDWRIGHT_RUNTIME_CUDA_CUDA_DEVICE_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <string_view>

#include "shardwright/runtime/device.h"

namespace shardwright::cuda {

// Converts the result of the CUDA runtime's function `call`. Lack of memory is
// kResourceExhausted.
absl::Status Check(cudaError_t error, std::string_view call);

// Makes `gpu` the calling thread's current GPU.
absl::Status SelectGpu(int gpu);

// Returns the GPU's Target::architecture, without creating a context.
absl::StatusOr<int> ArchitectureOf(int gpu);

class CudaStream : public Stream {
 public:
  // Takes over `handle`.
  CudaStream(int gpu, cudaStream_t handle) : gpu_(gpu), handle_(handle) {}
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override;

  // `stream` must be one that a CudaDevice made.
  static CudaStream& From(Stream& stream) {
    return static_cast<CudaStream&>(stream);
  }

  cudaStream_t handle() const { return handle_; }
  // Selects the stream's GPU. Call it before handing handle() to CUDA or one of
  // its libraries.
  absl::Status Select() const { return SelectGpu(gpu_); }
  // Whether the queued work has finished. It does not wait.
  absl::StatusOr<bool> Idle() const;

  absl::Status Copy(void* to, const void* from, int64_t bytes) override;
  absl::Status Memset(void* to, uint8_t value, int64_t bytes) override;
  absl::Status Record(Event& event) override;
  absl::Status Wait(Event& event) override;
  absl::Status Synchronize() override;
  // Captures the launches as a CUDA graph.
  absl::StatusOr<Launch> Capture(const Launch& launch) override;
  // Makes a library load the kernels of `launch` now, without running them. A
  // load in the middle of a step holds a lock of the driver's while it waits
  // for the GPU, which may be in a collective that needs another thread to
  // launch.
  void LoadCode(const Launch& launch);

  // The ranges are NVTX ranges.
  void BeginRange(const char* name) override;
  void EndRange() override;

 private:
  int gpu_;
  cudaStream_t handle_;
};

class CudaDevice : public Device {
 public:
  // Several devices may share one GPU.
  explicit CudaDevice(int gpu) : gpu_(gpu) {}

  absl::StatusOr<Memory> Allocate(int64_t bytes, MemoryKind kind) override;
  absl::StatusOr<std::unique_ptr<Stream>> CreateStream(
      StreamKind kind) override;
  absl::StatusOr<std::unique_ptr<Stream>> CreateHostStream(
      int threads) override;
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override;

 private:
  int gpu_;
};

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_RUNTIME_CUDA_CUDA_DEVICE_H_
