#include "shardwright/runtime/recorder.h"

#include <deque>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/runtime/cpu/cpu_device.h"

namespace shardwright {
namespace {

class HostClock : public StreamClock {
 public:
  absl::Status Stamp(Stream& stream) override {
    cpu::CpuStream::From(stream).Enqueue(
        [time = &times_.emplace_back()](cpu::ThreadPool& /*pool*/) {
          *time = Time::clock::now();
          return absl::OkStatus();
        });
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Time>> Read() override {
    return std::vector(times_.begin(), times_.end());
  }

 private:
  std::deque<Time> times_;  // It grows while the streams write to it.
};

}  // namespace

Recorder::Recorder(std::unique_ptr<StreamClock> device)
    : host_(std::make_unique<HostClock>()), device_(std::move(device)) {}

absl::Status Recorder::Stamp(StreamId id, Stream& stream) {
  on_host_.push_back(device_ == nullptr || IsOnHost(id));
  return (on_host_.back() ? host_ : device_)->Stamp(stream);
}

absl::StatusOr<std::vector<StreamClock::Time>> Recorder::Read() {
  SW_ASSIGN_OR_RETURN(std::vector host, host_->Read());
  if (device_ == nullptr) return host;
  SW_ASSIGN_OR_RETURN(const std::vector device, device_->Read());
  auto next_host = host.begin();
  auto next_device = device.begin();
  std::vector<StreamClock::Time> times;
  times.reserve(on_host_.size());
  for (const bool on_host : on_host_) {
    times.push_back(on_host ? *next_host++ : *next_device++);
  }
  return times;
}

}  // namespace shardwright
