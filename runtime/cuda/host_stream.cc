#include "shardwright/runtime/cuda/host_stream.h"

#include <cuda.h>
#include <cudaTypedefs.h>

#include <atomic>
#include <chrono>
#include <limits>
#include <new>
#include <thread>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/runtime/cpu/cpu_device.h"

namespace shardwright::cuda {
namespace {

constexpr std::chrono::microseconds kPollInterval(50);

// cuStreamWaitValue32 or cuStreamWriteValue32, which the runtime does not wrap.
class ValueCall {
 public:
  static absl::StatusOr<ValueCall> Find(const char* name) {
    // From this version on, they work without a setting of the kernel module's.
    constexpr unsigned kVersion = 11070;
    void* function = nullptr;
    SW_RETURN_IF_ERROR(Check(cudaGetDriverEntryPointByVersion(
                                 name, &function, kVersion, cudaEnableDefault),
                             "cudaGetDriverEntryPointByVersion"));
    if (function == nullptr) {
      return Invalid("offloading needs ", name,
                     ", and this NVIDIA driver has none");
    }
    return ValueCall(name, reinterpret_cast<Function>(function));
  }

  // With unified addressing, pinned memory has the same address on the GPU.
  absl::Status Queue(const CudaStream& stream, std::atomic<uint32_t>& counter,
                     uint32_t value, unsigned flags) const {
    SW_RETURN_IF_ERROR(stream.Select());
    const CUresult result = function_(
        stream.handle(), reinterpret_cast<CUdeviceptr>(&counter), value, flags);
    if (result == CUDA_SUCCESS) return absl::OkStatus();
    return Internal(name_, ": error ", result, " of the CUDA driver");
  }

 private:
  using Function = PFN_cuStreamWaitValue32_v11070;

  ValueCall(const char* name, Function function)
      : name_(name), function_(function) {}

  const char* name_;
  Function function_;
};

// They may wrap around. Each has one writer, and a cache line to itself.
struct Counters {
  // How many records the thread has passed, and how many waits the shadow has.
  alignas(128) std::atomic<uint32_t> records = 0;
  alignas(128) std::atomic<uint32_t> waits = 0;
};

class HostStream : public cpu::CpuStream {
 public:
  // The queue has no bound, because only Synchronize can find that the GPU has
  // failed, and free a thread that waits for it.
  HostStream(int threads, ValueCall wait, ValueCall write, Memory pinned,
             std::unique_ptr<Stream> shadow)
      : CpuStream(threads, std::numeric_limits<int64_t>::max()),
        wait_(wait),
        write_(write),
        pinned_(std::move(pinned)),
        counters_(*new (pinned_.get()) Counters),
        shadow_(std::move(shadow)) {}

  ~HostStream() override { HostStream::Synchronize().IgnoreError(); }

  absl::Status Record(Event& event) override {
    Enqueue([this, count = ++records_](cpu::ThreadPool& /*pool*/) {
      counters_.records = count;
      return absl::OkStatus();
    });
    SW_RETURN_IF_ERROR(wait_.Queue(CudaStream::From(*shadow_),
                                   counters_.records, records_,
                                   CU_STREAM_WAIT_VALUE_GEQ));
    return shadow_->Record(event);
  }

  absl::Status Wait(Event& event) override {
    SW_RETURN_IF_ERROR(shadow_->Wait(event));
    // By default a fence comes first, so the host sees the GPU's earlier
    // writes.
    SW_RETURN_IF_ERROR(write_.Queue(CudaStream::From(*shadow_), counters_.waits,
                                    ++waits_, CU_STREAM_WRITE_VALUE_DEFAULT));
    Enqueue([this, count = waits_](cpu::ThreadPool& /*pool*/) {
      while (static_cast<int32_t>(counters_.waits - count) < 0 && !failed_) {
        std::this_thread::sleep_for(kPollInterval);
      }
      return absl::OkStatus();
    });
    return absl::OkStatus();
  }

  absl::Status Synchronize() override {
    absl::Status status = shadow_->Synchronize();
    if (!status.ok()) failed_ = true;
    status.Update(CpuStream::Synchronize());
    return status;
  }

 private:
  ValueCall wait_;
  ValueCall write_;
  Memory pinned_;
  Counters& counters_;
  std::unique_ptr<Stream> shadow_;
  // How many have been queued.
  uint32_t records_ = 0;
  uint32_t waits_ = 0;
  std::atomic<bool> failed_ = false;  // The shadow will get no further.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> CreateHostStream(CudaDevice& device,
                                                         int threads) {
  SW_ASSIGN_OR_RETURN(std::unique_ptr<Stream> shadow,
                      device.CreateStream(StreamKind::kTransfer));
  SW_ASSIGN_OR_RETURN(Memory pinned,
                      device.Allocate(sizeof(Counters), MemoryKind::kHost));
  SW_ASSIGN_OR_RETURN(const ValueCall wait,
                      ValueCall::Find("cuStreamWaitValue32"));
  SW_ASSIGN_OR_RETURN(const ValueCall write,
                      ValueCall::Find("cuStreamWriteValue32"));
  return cpu::StartStream([&] {
    return std::make_unique<HostStream>(threads, wait, write, std::move(pinned),
                                        std::move(shadow));
  });
}

}  // namespace shardwright::cuda
