#include "shardwright/runtime/cuda/cuda_clock.h"

#include <chrono>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda {
namespace {

class CudaClock : public StreamClock {
 public:
  absl::Status Stamp(Stream& stream) override {
    latest_ = &CudaStream::From(stream);
    SW_RETURN_IF_ERROR(latest_->Select());
    cudaEvent_t event = nullptr;
    SW_RETURN_IF_ERROR(Check(cudaEventCreateWithFlags(&event, cudaEventDefault),
                             "cudaEventCreateWithFlags"));
    events_.emplace_back(event, cudaEventDestroy);
    return Check(cudaEventRecord(event, latest_->handle()), "cudaEventRecord");
  }

  // CUDA gives only the time between two events. One more, on a stream that is
  // idle by now, ties them to the host's clock.
  absl::StatusOr<std::vector<Time>> Read() override {
    std::vector<Time> times;
    if (events_.empty()) return times;
    SW_RETURN_IF_ERROR(Stamp(*latest_));
    SW_RETURN_IF_ERROR(latest_->Synchronize());
    const Time now = Time::clock::now();
    const Handle last = std::move(events_.back());
    events_.pop_back();
    for (const Handle& event : events_) {
      float ago = 0;
      SW_RETURN_IF_ERROR(
          Check(cudaEventElapsedTime(&ago, event.get(), last.get()),
                "cudaEventElapsedTime"));
      times.push_back(now -
                      std::chrono::duration_cast<Time::duration>(
                          std::chrono::duration<double, std::milli>(ago)));
    }
    return times;
  }

 private:
  using Handle = std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)>;

  std::vector<Handle> events_;
  CudaStream* latest_ = nullptr;
};

}  // namespace

std::unique_ptr<StreamClock> MakeClock() {
  return std::make_unique<CudaClock>();
}

}  // namespace shardwright::cuda
