#include "shardwright/comm/throttled.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/runtime/cpu/cpu_device.h"

namespace shardwright {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Clock::duration kMaxCredit = std::chrono::milliseconds(1);

class Throttled : public Communicator {
 public:
  Throttled(std::unique_ptr<Communicator> inner, std::unique_ptr<Event> link,
            double rate)
      : inner_(std::move(inner)), link_(std::move(link)), rate_(rate) {}

  int rank() const override { return inner_->rank(); }
  int size() const override { return inner_->size(); }
  absl::Status Synchronize(Stream& stream) override {
    return inner_->Synchronize(stream);
  }
  void Abort(const absl::Status& reason) override { inner_->Abort(reason); }

 private:
  absl::Status Enqueue(CollectiveKind kind, std::span<const Transfer> transfers,
                       Stream& stream) override {
    auto* cpu_stream = dynamic_cast<cpu::CpuStream*>(&stream);
    if (cpu_stream == nullptr)
      return Internal("only a CPU stream can be paced");
    int64_t bytes = 0;
    for (const Transfer& transfer : transfers) {
      bytes += transfer.elements * SizeOf(transfer.dtype);
    }
    const auto duration = std::chrono::ceil<Clock::duration>(
        std::chrono::duration<double>(static_cast<double>(bytes) / rate_));

    SW_RETURN_IF_ERROR(stream.Wait(*link_));
    cpu_stream->Enqueue([this, duration](cpu::ThreadPool& /*pool*/) {
      end_ = std::max(end_, Clock::now() - overslept_) + duration;
      return absl::OkStatus();
    });
    SW_RETURN_IF_ERROR(inner_->Launch(kind, transfers, stream));
    cpu_stream->Enqueue([this](cpu::ThreadPool& /*pool*/) {
      std::this_thread::sleep_until(end_);
      overslept_ = std::min(Clock::now() - end_, kMaxCredit);
      return absl::OkStatus();
    });
    return stream.Record(*link_);
  }

  std::unique_ptr<Communicator> inner_;
  std::unique_ptr<Event> link_;  // The end of the latest collective.
  double rate_;
  Clock::time_point
      end_;  // Of the collective that has the link, or last had it.
  // A sleeper wakes late. The next collective makes up for that, or a schedule
  // of many small ones would see a slower link than a schedule of few.
  Clock::duration overslept_{};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Communicator>> Throttle(
    std::unique_ptr<Communicator> communicator, Device& device, double rate) {
  SW_ASSIGN_OR_RETURN(std::unique_ptr<Event> link, device.CreateEvent());
  return std::make_unique<Throttled>(std::move(communicator), std::move(link),
                                     rate);
}

}  // namespace shardwright
