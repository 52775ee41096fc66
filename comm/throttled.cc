#include "shardwright/comm/throttled.h"

#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/runtime/pacer.h"

namespace shardwright {
namespace {

class Throttled : public Communicator {
 public:
  Throttled(std::unique_ptr<Communicator> inner, std::unique_ptr<Pacer> link,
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
    // On a real link an all-reduce is a reduce-scatter and a gather.
    const int passes = kind == CollectiveKind::kAllReduce ? 2 : 1;
    return link_->Pace(stream, passes * BytesOf(transfers), rate_,
                       [&] { return inner_->Launch(kind, transfers, stream); });
  }

  std::unique_ptr<Communicator> inner_;
  std::unique_ptr<Pacer> link_;
  double rate_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Communicator>> Throttle(
    std::unique_ptr<Communicator> communicator, Device& device, double rate) {
  SW_ASSIGN_OR_RETURN(std::unique_ptr<Pacer> link, Pacer::Create(device));
  return std::make_unique<Throttled>(std::move(communicator), std::move(link),
                                     rate);
}

}  // namespace shardwright
