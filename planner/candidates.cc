#include "shardwright/planner/candidates.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <iterator>
#include <limits>
#include <map>
#include <memory>

#include "shardwright/base/status.h"
#include "shardwright/planner/upgrades.h"
#include "shardwright/planner/working_plan.h"

namespace shardwright {
namespace {

// How many points of a path become candidates.
constexpr int kPointsPerPath = 512;

// How far transfers may run from the computation, as a share of an average
// block. With 0 they overlap by one tensor.
constexpr std::array kOverlaps = {0.0, 0.25, 1.0};

// A ring over hundreds of ranks would otherwise ask for buckets of gigabytes.
constexpr double kMostBreakEvenBytes = 64e6;

// An update goes through an average block in this many pieces.
constexpr int64_t kPiecesPerBlock = 8;

class CandidateLister {
 public:
  CandidateLister(const PlanEvaluator& evaluator, WeightPrices& prices,
                  const Constraints& constraints, Listing listing)
      : evaluator_(evaluator),
        prices_(prices),
        constraints_(constraints),
        listing_(listing),
        context_(evaluator.context()),
        profile_(evaluator.profile()),
        mesh_(context_.target.mesh()),
        stage_(mesh_.ranks == mesh_.degrees.replicate
                   ? 0
                   : constraints.stage.value_or(3)),
        blocks_(profile_.block_count()),
        gathered_bytes_(profile_.Total(&ModelProfile::Weight::gathered_bytes)),
        gradient_bytes_(profile_.Total(&ModelProfile::Weight::gradient_bytes)) {
    std::map<RankGroup, int64_t> by_sharers;
    for (const ModelProfile::Weight& weight : profile_.weights) {
      const RankGroup sharers = weight.split.sharers();
      gradient_shard_bytes_ += weight.gradient_bytes / mesh_.Size(sharers);
      by_sharers[sharers] += weight.gathered_bytes;
      if (by_sharers[sharers] >= by_sharers[main_sharers_])
        main_sharers_ = sharers;
    }
  }

  CandidateSet Run() {
    AddFamily();
    // Replicas gather nothing and launch fewer collectives. That can pay for a
    // small model, or where state is offloaded and the ranks' link is slow.
    if (stage_ != 0 && !constraints_.stage && !constraints_.reduced_once) {
      stage_ = 0;
      AddFamily();
    }
    return std::move(set_);
  }

 private:
  WorkingPlan Start(bool recompute) const {
    return {evaluator_, prices_, constraints_, stage_, recompute};
  }
  CandidateFamily& family() { return set_.families.back(); }

  void AddFamily() {
    set_.families.emplace_back();
    WorkingPlan plan = Start(constraints_.recompute.value_or(true));
    AddSmallest(plan);
    // A small model's recomputed copies can take more room than they free.
    if (!constraints_.recompute) AddSmallest(Start(false));

    WorkingPlan upgraded = plan;
    for (GreedyUpgrades all(evaluator_, constraints_, upgraded); all.Step();) {
    }
    upgraded_bytes_ = upgraded.estimate().bytes.device;
    AddOverlapped(upgraded, family().fully_upgraded);
    if (listing_ == Listing::kEnds) return;

    GreedyUpgrades upgrades(evaluator_, constraints_, plan);
    SamplePath(plan, upgrades, {});
    // A limit on the host removes candidates from a path, and changes none.
    if (!SampleOffloadPath(kNoLimit))
      SampleOffloadPath(HostRoom(upgraded.estimate()));
    if (!constraints_.recompute) AddOffloadWithoutRecompute();
  }

  // Says whether the host and the disk hold every point of the path.
  bool SampleOffloadPath(int64_t host_bytes) {
    WorkingPlan plan = Start(constraints_.recompute.value_or(true));
    GreedyUpgrades upgrades(evaluator_, constraints_, plan);
    if (!upgrades.OffloadAll(host_bytes)) return true;
    // Replicas that the host cannot hold are not worth following.
    if (set_.families.size() > 1 && !Holds(plan, 0)) return true;
    // The estimate leaves out the host's staging buffers, so the first point
    // that it allows may not fit.
    return SamplePath(plan, upgrades, {0, BlockBytes()});
  }

  // A recomputed block has all its activations at once, where offloaded ones
  // return one by one. So this plan can be smaller than the start of any path.
  void AddOffloadWithoutRecompute() {
    WorkingPlan plan = Start(false);
    GreedyUpgrades(evaluator_, constraints_, plan).OffloadAll(kNoLimit);
    if (!plan.table().OffloadsActivations() || !Holds(plan, 0)) return;
    ++path_;
    AddSmallest(plan);
    AddOverlapped(plan, family().partly_upgraded);
  }

  // Makes every upgrade, and adds the points on the way that the host and the
  // disk may hold. Says whether that is all of them. For each of `margins`, the
  // first point that leaves so much of the host free is one of the smallest.
  bool SamplePath(const WorkingPlan& plan, GreedyUpgrades& upgrades,
                  std::vector<int64_t> margins) {
    ++path_;
    const auto bytes = [&] {
      return static_cast<double>(plan.estimate().bytes.device);
    };
    // Points are a constant ratio of memory apart, but at most `widest`.
    const double ratio =
        std::pow(static_cast<double>(upgraded_bytes_) / std::max(bytes(), 1.0),
                 1.0 / kPointsPerPath);
    const double widest = static_cast<double>(upgraded_bytes_) / kPointsPerPath;
    bool holds_all = true;
    double threshold = -1;
    do {
      const auto holds = [&](int64_t margin) { return Holds(plan, margin); };
      const bool is_smallest = std::erase_if(margins, holds) > 0;
      if (is_smallest) AddSmallest(plan);
      holds_all = holds_all && holds(BlockBytes());
      const bool is_first = is_smallest || threshold < 0;
      const bool is_due = bytes() > threshold;
      if (is_due)
        threshold = std::min({bytes() * ratio, bytes() + widest,
                              static_cast<double>(upgraded_bytes_ - 1)});
      if (is_due && plan.estimate().bytes.device >= upgraded_bytes_)
        threshold = std::numeric_limits<double>::infinity();
      // The estimate has some activations on the host that will stay: those in
      // the copy window, and those that the end of the forward pass reads.
      const int64_t stays = is_due && plan.table().OffloadsActivations()
                                ? 2 * CopiedPerBlock(plan)
                                : 0;
      if (!(is_first || is_due) || !holds(-stays)) continue;
      AddOverlapped(plan, family().partly_upgraded);
    } while (upgrades.Step());
    return holds_all;
  }

  bool Holds(const WorkingPlan& plan, int64_t host_margin) const {
    const PlanEstimate& estimate = plan.estimate();
    return constraints_.capacity.Holds({estimate.LeastDeviceBytes(),
                                        estimate.bytes.host + host_margin,
                                        estimate.bytes.disk});
  }

  // A rank's part of an average block, in fp32.
  int64_t BlockBytes() const {
    return (stage_ == 0 ? gradient_bytes_ : gradient_shard_bytes_) / blocks_;
  }

  // What `auto` may fill of a host that cannot hold everything. The rest is for
  // staging, which takes more where the disk keeps the host full.
  int64_t HostRoom(const PlanEstimate& upgraded) const {
    const OffloadCapacity& capacity = constraints_.capacity;
    if (capacity.disk_bytes == 0) {
      return capacity.host_bytes -
             std::min(BlockBytes(), capacity.host_bytes / 2);
    }
    // Where RAM is short and the host is the same RAM, only the disk helps.
    if (capacity.device_is_ram && capacity.host_bytes >= capacity.ram_bytes &&
        capacity.InRam(upgraded.bytes) > capacity.ram_bytes) {
      return 0;
    }
    const int64_t windows =
        (6 * BlockBytes()) +
        (kDiskBuffers *
         DiskBufferBytes(std::min(capacity.disk_bytes, upgraded_bytes_)));
    return capacity.host_bytes - std::min(windows, capacity.host_bytes / 2);
  }

  static bool Offloads(const WorkingPlan& plan) {
    const TierBytes& bytes = plan.estimate().bytes;
    return bytes.host > 0 || bytes.disk > 0;
  }
  bool HasTransfers(const WorkingPlan& plan) const {
    return context_.target.ranks > 1 || Offloads(plan);
  }

  // A lower bound on the step's time. Copies within the windows can be left out
  // or made early.
  double LeastSeconds(const WorkingPlan& plan,
                      const TransferPolicy& transfers) const {
    const int64_t overlap =
        Offloads(plan) ? transfers.copy_window + (16 * transfers.update_piece)
                       : 0;
    const auto steps = static_cast<double>(context_.micro_steps);
    StreamSeconds micro_steps =
        plan.estimate().MicroStepTotals(context_.micro_steps);
    StreamSeconds update = plan.estimate().update;
    for (const Route route : {Route{Tier::kHost, Tier::kDevice},
                              {Tier::kDevice, Tier::kHost},
                              {Tier::kDisk, Tier::kDevice},
                              {Tier::kDevice, Tier::kDisk}}) {
      const double seconds = context_.costs.CopySeconds(route, overlap);
      micro_steps[route.stream()] -= steps * seconds;
      update[route.stream()] -= seconds;
    }
    micro_steps[StreamId::kCompute] -=
        steps * context_.costs.Interference(2 * overlap);
    return micro_steps.Longest() + update.Longest();
  }

  CandidatePlan Describe(const WorkingPlan& plan,
                         std::shared_ptr<const DecisionTable> table,
                         const TransferPolicy& transfers, int overlap) const {
    const PlanEstimate& estimate = plan.estimate();
    return {.decisions = std::move(table),
            .transfers = transfers,
            .path = path_,
            .overlap = overlap,
            .estimated_seconds = estimate.Seconds(context_.micro_steps),
            .least_seconds = LeastSeconds(plan, transfers),
            .least_bytes = estimate.LeastDeviceBytes(),
            .accumulator_bytes = estimate.accumulator_bytes};
  }

  void AddSmallest(const WorkingPlan& plan) {
    const CandidatePlan& added = family().partly_upgraded.emplace_back(
        Describe(plan, std::make_shared<DecisionTable>(plan.table()),
                 WithoutOverlap(), /*overlap=*/0));
    if (set_.families.size() == 1) set_.smallest.push_back(added);
  }

  void AddOverlapped(const WorkingPlan& plan,
                     std::vector<CandidatePlan>& to) const {
    const auto table = std::make_shared<DecisionTable>(plan.table());
    int overlap = 0;
    for (const double share : kOverlaps) {
      to.push_back(Describe(plan, table, Overlapped(plan, share), ++overlap));
      if (!HasTransfers(plan)) break;
    }
  }

  TransferPolicy WithoutOverlap() const {
    const int64_t block = BlockBytes() / SizeOf(DType::kF32);
    return {.gather_bucket = constraints_.gather_bucket.value_or(0),
            .reduce_bucket = constraints_.reduce_bucket.value_or(0),
            .update_piece = 1 + (block / kPiecesPerBlock)};
  }

  // A bucket spends at most a ninth of its time on latency. In a small model it
  // is smaller, where the latencies of all buckets equal the time of the one
  // that cannot overlap anything.
  int64_t AutoBucket(int64_t total_bytes) const {
    const CollectiveTime byte =
        context_.costs.TimeOf(CollectiveKind::kAllGather, main_sharers_, 1);
    const double break_even =
        std::min(byte.latency / std::max(byte.inside, byte.between),
                 kMostBreakEvenBytes);
    return static_cast<int64_t>(
        std::min(8 * break_even,
                 std::sqrt(break_even * static_cast<double>(total_bytes))));
  }

  // The most that one block has a stream copy.
  int64_t CopiedPerBlock(const WorkingPlan& plan) const {
    int64_t most = 0;
    if (plan.table().OffloadsState()) most = BlockBytes();
    for (size_t i = 0; i < profile_.blocks.size(); ++i) {
      const auto [mode, offloaded] = plan.policy(i);
      if (!offloaded) continue;
      most = std::max(most,
                      profile_.blocks[i].kept_bytes[static_cast<size_t>(mode)]);
    }
    return most;
  }

  TransferPolicy Overlapped(const WorkingPlan& plan, double share) const {
    TransferPolicy policy = WithoutOverlap();
    if (share > 0) {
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
    policy.copy_window = window(CopiedPerBlock(plan));
    return policy;
  }

  const PlanEvaluator& evaluator_;
  WeightPrices& prices_;
  const Constraints& constraints_;
  Listing listing_;
  const PassContext& context_;
  const ModelProfile& profile_;
  Mesh mesh_;
  int stage_;  // Where the paths start.
  int64_t blocks_;
  // Of the whole model.
  int64_t gathered_bytes_;
  int64_t gradient_bytes_;
  int64_t gradient_shard_bytes_ = 0;             // A rank's shards of those.
  RankGroup main_sharers_ = RankGroup::World();  // Those of the most bytes.
  int64_t upgraded_bytes_ = 0;
  int path_ = 0;
  CandidateSet set_;
};

}  // namespace

DecisionTable CandidatePlan::Table() const {
  DecisionTable table = *decisions;
  table.transfers() = transfers;
  table.SetSlices(slices);
  return table;
}

void AddSlicedCandidates(const ModelProfile& profile, CandidateSet& set) {
  if (profile.slices == 1) return;
  const auto add = [&](const std::vector<CandidatePlan>& plans,
                       std::vector<CandidatePlan>& to) {
    for (const CandidatePlan& plan : plans) {
      const auto is_recomputed = [&](const ModelProfile::Block& block) {
        return plan.decisions->recomputation(block.name) ==
               Recomputation::kFull;
      };
      if (std::ranges::any_of(profile.blocks, is_recomputed))
        to.emplace_back(plan).slices = profile.slices;
    }
  };
  add(set.smallest, set.smallest_sliced);
  add(set.families.front().partly_upgraded, set.sliced);
  add(set.families.front().fully_upgraded, set.sliced);
}

absl::StatusOr<CandidateSet> ListCandidates(const PlanEvaluator& evaluator,
                                            WeightPrices& prices,
                                            const Constraints& constraints,
                                            Listing listing) {
  CandidateSet set =
      CandidateLister(evaluator, prices, constraints, listing).Run();
  SW_RETURN_IF_ERROR(prices.status());
  return set;
}

}  // namespace shardwright
