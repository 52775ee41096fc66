#include "shardwright/runtime/pacer.h"

#include <algorithm>
#include <thread>

#include "shardwright/base/status.h"
#include "shardwright/runtime/cpu/cpu_device.h"

namespace shardwright {

absl::StatusOr<std::unique_ptr<Pacer>> Pacer::Create(Device& device) {
  std::unique_ptr<Pacer> pacer(new Pacer(device));
  SW_ASSIGN_OR_RETURN(pacer->link_, device.CreateEvent());
  return pacer;
}

absl::Status Pacer::Hand(Stream& from, Stream& to) {
  if (&from == &to) return absl::OkStatus();
  SW_RETURN_IF_ERROR(from.Record(*link_));
  return to.Wait(*link_);
}

absl::Status Pacer::Pace(Stream& stream, int64_t bytes, double rate,
                         absl::FunctionRef<absl::Status()> queue) {
  static constexpr Clock::duration kMaxCredit = std::chrono::milliseconds(1);
  const auto duration = std::chrono::ceil<Clock::duration>(
      std::chrono::duration<double>(static_cast<double>(bytes) / rate));
  auto* sleeper = dynamic_cast<cpu::CpuStream*>(&stream);
  if (sleeper == nullptr) {
    if (!sleeper_) {
      SW_ASSIGN_OR_RETURN(sleeper_, device_.CreateHostStream(1));
    }
    sleeper = &cpu::CpuStream::From(*sleeper_);
  }

  SW_RETURN_IF_ERROR(stream.Wait(*link_));
  SW_RETURN_IF_ERROR(Hand(stream, *sleeper));
  sleeper->Enqueue([this, duration](cpu::ThreadPool& /*pool*/) {
    end_ = std::max(end_, Clock::now() - overslept_) + duration;
    return absl::OkStatus();
  });
  SW_RETURN_IF_ERROR(queue());
  sleeper->Enqueue([this](cpu::ThreadPool& /*pool*/) {
    std::this_thread::sleep_until(end_);
    overslept_ = std::min(Clock::now() - end_, kMaxCredit);
    return absl::OkStatus();
  });
  SW_RETURN_IF_ERROR(Hand(*sleeper, stream));
  return stream.Record(*link_);
}

}  // namespace shardwright
