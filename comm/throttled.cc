#include "shardwright/comm/throttled.h"

#include <cmath>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/ir/links.h"
#include "shardwright/runtime/pacer.h"

namespace shardwright {
namespace {

struct SlowLink {
  static absl::StatusOr<SlowLink> Create(Device& device,
                                         std::optional<double> rate) {
    SW_ASSIGN_OR_RETURN(std::unique_ptr<Pacer> pacer, Pacer::Create(device));
    return SlowLink{std::move(pacer), rate};
  }

  absl::Status Carry(Stream& stream, double bytes,
                     absl::FunctionRef<absl::Status()> queue) const {
    if (!rate || bytes == 0) return queue();
    return pacer->Pace(stream, std::llround(bytes), *rate, queue);
  }

  std::unique_ptr<Pacer> pacer;
  std::optional<double> rate;
};

class Throttled : public Communicator {
 public:
  Throttled(std::unique_ptr<Communicator> inner, SlowLink inside,
            SlowLink between, int ranks_per_node)
      : inner_(std::move(inner)),
        inside_(std::move(inside)),
        between_(std::move(between)),
        ranks_per_node_(ranks_per_node) {}

  int rank() const override { return inner_->rank(); }
  int size() const override { return inner_->size(); }
  absl::Status Synchronize(Stream& stream) override {
    return inner_->Synchronize(stream);
  }
  void Abort(const absl::Status& reason) override { inner_->Abort(reason); }

 private:
  absl::Status Connect(const GroupStreams& groups) override {
    return inner_->Arrange(mesh().degrees, groups);
  }

  absl::Status Enqueue(CollectiveKind kind, std::span<const Transfer> transfers,
                       Stream& stream, RankGroup group) override {
    const LinkLoad load =
        LinkLoad::Of(kind, BytesOf(transfers),
                     GroupSpread::Of(mesh(), group, ranks_per_node_));
    return between_.Carry(stream, load.between_bytes, [&] {
      return inside_.Carry(stream, load.inside_bytes, [&] {
        return inner_->Launch(kind, transfers, stream, group);
      });
    });
  }

  std::unique_ptr<Communicator> inner_;
  SlowLink inside_;
  SlowLink between_;
  int ranks_per_node_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Communicator>> Throttle(
    std::unique_ptr<Communicator> communicator, Device& device,
    const LinkLimits& limits) {
  SW_ASSIGN_OR_RETURN(SlowLink inside,
                      SlowLink::Create(device, limits.inside_node));
  SW_ASSIGN_OR_RETURN(SlowLink between,
                      SlowLink::Create(device, limits.between_nodes));
  return std::make_unique<Throttled>(std::move(communicator), std::move(inside),
                                     std::move(between), limits.ranks_per_node);
}

}  // namespace shardwright
