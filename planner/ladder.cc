#include "shardwright/planner/ladder.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>

#include "shardwright/planner/draft.h"
#include "shardwright/planner/upgrades.h"

namespace shardwright {
namespace {

// A model with fewer weights compiles faster, and so can afford more rungs.
double RungCount(const Footprint& footprint) {
  return std::clamp(6000.0 / static_cast<double>(footprint.weights.size()),
                    20.0, 72.0);
}

// How far transfers may run from the computation, as a share of an average
// block.
constexpr double kOneTensor = 0;
constexpr double kPartOfBlock = 0.25;
constexpr double kBlock = 1;

// An update goes through an average block in this many pieces.
constexpr int64_t kPiecesPerBlock = 8;

class Climber {
 public:
  Climber(const Workbench& bench, const Constraints& constraints)
      : bench_(bench),
        constraints_(constraints),
        context_(bench.context()),
        footprint_(bench.footprint()),
        stage_(context_.target.ranks == 1 ? 0 : constraints.stage.value_or(3)),
        blocks_(footprint_.block_count()),
        gathered_bytes_(footprint_.Total(&Footprint::Weight::gathered_bytes)),
        gradient_bytes_(footprint_.Total(&Footprint::Weight::gradient_bytes)) {}

  Ladder Run() {
    const bool recomputes = constraints_.recompute.value_or(true);
    Draft draft(bench_, constraints_, stage_, recomputes);
    AddFloor(draft);
    // A small model's recomputed copies can take more room than they free.
    if (!constraints_.recompute) {
      AddFloor(Draft(bench_, constraints_, stage_, false));
    }
    Draft top = draft;
    for (Upgrades all(bench_, constraints_, top); all.Step();) {
    }
    top_bytes_ = top.tally().bytes.device;
    Upgrades upgrades(bench_, constraints_, draft);
    Climb(draft, upgrades, RungCount(footprint_), kNoLimit, {});

    const auto plain = std::ssize(ladder_.rungs);
    // A limit on the host takes rungs from the first path, and changes none.
    if (!ClimbFromOffload(kNoLimit)) ClimbFromOffload(HostRoom(top.tally()));
    if (!constraints_.recompute) AddOffloadWithoutRecompute();
    if (std::ssize(ladder_.rungs) > plain) {
      // Between equals, the one that offloads less is tried first.
      std::ranges::rotate(ladder_.rungs, ladder_.rungs.begin() + plain);
      std::ranges::stable_sort(ladder_.rungs, std::greater(),
                               &Rung::least_seconds);
    }
    const size_t below = ladder_.rungs.size();
    AddOverlaps(top, {kOneTensor, kPartOfBlock, kBlock});
    ladder_.tops = static_cast<int>(ladder_.rungs.size() - below);
    return std::move(ladder_);
  }

 private:
  // Says whether the host and the disk hold every point of the path.
  bool ClimbFromOffload(int64_t host_bytes) {
    Draft draft(bench_, constraints_, stage_,
                constraints_.recompute.value_or(true));
    Upgrades upgrades(bench_, constraints_, draft);
    if (!upgrades.OffloadAll(host_bytes)) return true;
    // What is left away costs time in proportion, so large steps would too.
    const double count = 2 * RungCount(footprint_);
    // The sums leave out the host's staging, so the lowest point that they
    // allow may not fit.
    return Climb(draft, upgrades, count,
                 top_bytes_ / static_cast<int64_t>(count), {0, BlockBytes()});
  }

  // A recomputed block has all its activations at once, where offloaded ones
  // return one by one. So this point can lie below the start of every path.
  void AddOffloadWithoutRecompute() {
    Draft draft(bench_, constraints_, stage_, false);
    Upgrades(bench_, constraints_, draft).OffloadAll(kNoLimit);
    if (!draft.table().OffloadsActivations() || !Holds(draft, 0)) return;
    AddFloor(draft);
    AddOverlaps(draft, {kOneTensor, kPartOfBlock, kBlock});
  }

  // Adds the rungs below the top that the host and the disk may hold, and says
  // whether that is all. They are spaced by a constant ratio of memory, and at
  // most `widest_step` apart. For each of `margins`, the first point that
  // leaves so much of the host free is a floor.
  bool Climb(const Draft& draft, Upgrades& upgrades, double count,
             int64_t widest_step, std::vector<int64_t> margins) {
    const auto bytes = [&] {
      return static_cast<double>(draft.tally().bytes.device);
    };
    const double ratio = std::pow(
        static_cast<double>(top_bytes_) / std::max(bytes(), 1.0), 1 / count);
    bool holds_all = true;
    double threshold = -1;
    do {
      const auto holds = [&](int64_t margin) { return Holds(draft, margin); };
      const bool is_floor = std::erase_if(margins, holds) > 0;
      if (is_floor) AddFloor(draft);
      holds_all = holds_all && holds(BlockBytes());
      const bool is_lowest = is_floor || threshold < 0;
      const bool is_due = bytes() > threshold;
      if (is_due) {
        threshold = std::min(bytes() * ratio,
                             bytes() + static_cast<double>(widest_step));
      }
      // The sums count activations that will stay: those in the window, and
      // those that the end of the forward pass reads.
      const int64_t stays =
          draft.table().OffloadsActivations() ? 2 * CopiedPerBlock(draft) : 0;
      if (!holds(-stays) || draft.tally().bytes.device >= top_bytes_) continue;
      if (is_lowest && Transfers(draft)) {
        AddOverlaps(draft, {kOneTensor, kPartOfBlock, kBlock});
      } else if (is_due && !is_lowest) {
        AddOverlaps(draft, OverlapsWorthTrying(draft));
      }
    } while (upgrades.Step());
    return holds_all;
  }

  bool Holds(const Draft& draft, int64_t host_margin) const {
    const Tally& t = draft.tally();
    return constraints_.backing.Holds(
        {Tallier::LeastBytes(t), t.bytes.host + host_margin, t.bytes.disk});
  }

  // A rank's part of an average block, in fp32.
  int64_t BlockBytes() const { return Share(gradient_bytes_) / blocks_; }

  // What `auto` may fill of a host that cannot hold everything. The rest is for
  // staging, which takes more where the disk keeps the host full.
  int64_t HostRoom(const Tally& top) const {
    const Backing& backing = constraints_.backing;
    if (backing.disk_bytes == 0) {
      return backing.host_bytes -
             std::min(BlockBytes(), backing.host_bytes / 2);
    }
    // Where RAM is short and the host is the same RAM, only the disk helps.
    if (backing.device_is_ram && backing.host_bytes >= backing.ram_bytes &&
        backing.InRam(top.bytes) > backing.ram_bytes) {
      return 0;
    }
    const int64_t windows =
        (6 * BlockBytes()) +
        (kDiskBuffers *
         DiskBufferBytes(std::min(backing.disk_bytes, top_bytes_)));
    return backing.host_bytes - std::min(windows, backing.host_bytes / 2);
  }

  static bool Copies(const Draft& draft) {
    const TierBytes& bytes = draft.tally().bytes;
    return bytes.host > 0 || bytes.disk > 0;
  }
  bool Transfers(const Draft& draft) const {
    return context_.target.ranks > 1 || Copies(draft);
  }

  void AddRung(const Draft& draft, const TransferPolicy& transfers) {
    const Tally& t = draft.tally();
    // The window, and a batch of pieces beyond it.
    const int64_t overlap =
        Copies(draft) ? transfers.copy_window + (16 * transfers.update_piece)
                      : 0;
    ladder_.rungs.push_back({draft.table(), Tallier::LeastBytes(t),
                             draft.tallier().LeastSeconds(t, overlap),
                             t.accumulator_bytes});
    ladder_.rungs.back().decisions.transfers() = transfers;
  }

  void AddFloor(const Draft& draft) {
    AddRung(draft, Floor());
    ladder_.floors.push_back(ladder_.rungs.back());
  }

  void AddOverlaps(const Draft& draft, const std::vector<double>& shares) {
    for (const double share : shares) {
      AddRung(draft, Overlapped(draft, share));
      if (!Transfers(draft)) break;
    }
  }

  // The busier the links, the less they gain from running ahead, and the more
  // from memory that is spent on sending less.
  static std::vector<double> OverlapsWorthTrying(const Draft& draft) {
    const Load total = draft.tallier().MicroSteps(draft.tally());
    const double load = total.LongestTransfer() / total[StreamId::kCompute];
    if (load > 2) return {kOneTensor, kPartOfBlock};
    if (load > 0.8) return {kPartOfBlock, kBlock};
    return {kBlock};
  }

  // One rank's part of whole tensors.
  int64_t Share(int64_t bytes) const {
    return stage_ == 0 ? bytes : bytes / context_.target.ranks;
  }

  TransferPolicy Floor() const {
    const int64_t block = BlockBytes() / SizeOf(DType::kF32);
    return {.gather_bucket = constraints_.gather_bucket.value_or(0),
            .reduce_bucket = constraints_.reduce_bucket.value_or(0),
            .update_piece = 1 + (block / kPiecesPerBlock)};
  }

  // A bucket spends at most a ninth of its time on latency. In a small model it
  // is smaller, where the latencies of all buckets equal the time of the one
  // that cannot overlap anything.
  int64_t AutoBucket(int64_t total_bytes) const {
    const Link& link = context_.costs.link();
    const double break_even = link.latency * link.rate;
    return static_cast<int64_t>(
        std::min(8 * break_even,
                 std::sqrt(break_even * static_cast<double>(total_bytes))));
  }

  // The most that one block has a stream copy.
  int64_t CopiedPerBlock(const Draft& draft) const {
    int64_t most = 0;
    if (draft.table().OffloadsState()) most = BlockBytes();
    for (size_t i = 0; i < footprint_.blocks.size(); ++i) {
      const auto [mode, offloaded] = draft.saving(i);
      if (!offloaded) continue;
      most = std::max(
          most, footprint_.blocks[i].kept_bytes[static_cast<size_t>(mode)]);
    }
    return most;
  }

  TransferPolicy Overlapped(const Draft& draft, double share) const {
    TransferPolicy policy = Floor();
    if (share > kOneTensor) {
      policy.gather_bucket =
          constraints_.gather_bucket.value_or(AutoBucket(gathered_bytes_));
      policy.reduce_bucket =
          constraints_.reduce_bucket.value_or(AutoBucket(gradient_bytes_));
    }
    const auto window = [share](int64_t block_bytes) {
      return 1 + static_cast<int64_t>(share * static_cast<double>(block_bytes));
    };
    policy.gather_window = window(gathered_bytes_ / blocks_);
    policy.reduce_window = window(gradient_bytes_ / blocks_);
    policy.copy_window = window(CopiedPerBlock(draft));
    return policy;
  }

  const Workbench& bench_;
  const Constraints& constraints_;
  const PassContext& context_;
  const Footprint& footprint_;
  int stage_;  // Where the paths start.
  int64_t blocks_;
  // Of the whole model.
  int64_t gathered_bytes_;
  int64_t gradient_bytes_;
  int64_t top_bytes_ = 0;
  Ladder ladder_;
};

}  // namespace

Ladder BuildLadder(const Workbench& bench, const Constraints& constraints) {
  return Climber(bench, constraints).Run();
}

}  // namespace shardwright
