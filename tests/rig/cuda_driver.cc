// Stand-ins for the functions of the CUDA driver that the project calls, and
// for the runtime's way of finding them.

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>
#include <string_view>

#include "shardwright/tests/rig/machine.h"

namespace shardwright::rig {
namespace {

// Before this version the functions of the same names are off by default.
constexpr unsigned kValueCallsVersion = 11070;

using Word = std::atomic_ref<uint32_t>;

// Queues `body`, which takes the word and says whether it has finished. After a
// fault it does not run.
template <typename Body>
CUresult QueueOnWord(CUstream stream, CUdeviceptr address, unsigned flags,
                     Body body) {
  const Call call;
  Machine& machine = Machine::Get();
  if (machine.fault != cudaSuccess) return CUDA_ERROR_LAUNCH_FAILED;
  const std::shared_ptr<Queue> queue = machine.FindStream(stream);
  if (queue == nullptr) {
    return Refuse(CUDA_ERROR_INVALID_HANDLE, "not a live stream");
  }
  if (queue->gpu != CurrentGpu()) {
    return Refuse(CUDA_ERROR_INVALID_CONTEXT,
                  "a driver call on a stream of a GPU that is not current");
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's type for pointers.
  auto* word = reinterpret_cast<uint32_t*>(address);
  const int place = machine.PlaceOf(word, sizeof(*word));
  if ((place != kPinned && place != queue->gpu) ||
      address % sizeof(*word) != 0) {
    return Refuse(CUDA_ERROR_INVALID_VALUE,
                  "a word that is misaligned, or out of the GPU's reach");
  }
  if (flags != 0) {
    return Refuse(CUDA_ERROR_NOT_SUPPORTED, "only the default is emulated");
  }
  queue->tasks.push_back([&machine, gpu = queue->gpu, word, body] {
    if (machine.fault != cudaSuccess) return true;
    machine.ExposeTo(gpu);
    return body(Word(*word));
  });
  return CUDA_SUCCESS;
}

CUresult WaitValue(CUstream stream, CUdeviceptr address, cuuint32_t value,
                   unsigned flags) {
  return QueueOnWord(stream, address, flags, [value](Word word) {
    return static_cast<int32_t>(word - value) >= 0;
  });
}

CUresult WriteValue(CUstream stream, CUdeviceptr address, cuuint32_t value,
                    unsigned flags) {
  return QueueOnWord(stream, address, flags, [value](Word word) {
    word = value;
    return true;
  });
}

}  // namespace

extern "C" cudaError_t cudaGetDriverEntryPointByVersion(
    const char* symbol, void** function, unsigned version,
    unsigned long long flags,  // NOLINT(google-runtime-int): NVIDIA's type.
    cudaDriverEntryPointQueryResult* result) {
  const Call call;
  if (std::cmp_greater(version, Machine::Get().options.driver_version) ||
      flags != cudaEnableDefault) {
    return Refuse(cudaErrorInvalidValue,
                  "a version after the driver's, or flags");
  }
  const std::string_view name = version < kValueCallsVersion ? "" : symbol;
  *function = nullptr;
  if (name == "cuStreamWaitValue32") {
    *function = reinterpret_cast<void*>(WaitValue);
  } else if (name == "cuStreamWriteValue32") {
    *function = reinterpret_cast<void*>(WriteValue);
  }
  if (result != nullptr) {
    *result = *function == nullptr ? cudaDriverEntryPointSymbolNotFound
                                   : cudaDriverEntryPointSuccess;
  }
  return cudaSuccess;
}

}  // namespace shardwright::rig
