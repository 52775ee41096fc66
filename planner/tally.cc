#include "shardwright/planner/tally.h"

#include <algorithm>
#include <cmath>

#include "shardwright/base/integer.h"

namespace shardwright {
namespace {

constexpr StreamId kCompute = StreamId::kCompute;
constexpr StreamId kLink = StreamId::kGather;

// Copies come in bursts, so they begin to hold a pass up before their stream is
// full. A soft maximum shows that. It also shows a gain from relieving either
// of two streams that are equally full, where a hard one would stall the
// search.
double PassSeconds(Load pass, const Load& once = {}) {
  pass.Add(once);
  double sum = std::pow(std::max(pass[kCompute], pass[kLink]), 4);
  for (const StreamId stream : {StreamId::kUpload, StreamId::kDownload,
                                StreamId::kRead, StreamId::kWrite}) {
    sum += std::pow(pass[stream], 4);
  }
  return std::sqrt(std::sqrt(sum));
}

}  // namespace

Load& Load::Add(const Load& other, double times) {
  for (int i = 0; i < kStreamCount; ++i) {
    seconds_[i] += times * other.seconds_[i];
  }
  return *this;
}

double Load::Longest() const { return std::ranges::max(seconds_); }

double Load::LongestTransfer() const {
  return *std::max_element(seconds_.begin() + 1, seconds_.end());
}

void Tally::Add(const Tally& other, int times) {
  for (const auto part :
       {&Tally::forward, &Tally::backward, &Tally::first_forward,
        &Tally::last_backward, &Tally::update}) {
    (this->*part).Add(other.*part, times);
  }
  interference += times * other.interference;
  for (const Tier tier : kTiers) bytes[tier] += times * other.bytes[tier];
  uncertain_bytes += times * other.uncertain_bytes;
  transient_bytes += times * other.transient_bytes;
  accumulator_bytes += times * other.accumulator_bytes;
}

void Tallier::Send(Tally& t, Load& part, double runs, int64_t bytes,
                   double count) const {
  if (context_.target.ranks == 1) return;
  part[kLink] +=
      count * static_cast<double>(bytes) / context_.costs.link().rate;
  t.interference += runs * count * context_.costs.Interference(bytes);
}

void Tallier::Copy(Tally& t, Load& part, double runs, Route route,
                   int64_t bytes, double count) const {
  if (route.from == route.to) return;
  part[route.stream()] += count * context_.costs.CopySeconds(route, bytes);
  // The compute stream has time to spare in an update that waits for copies.
  if (&part == &t.update) return;
  t.interference += runs * count * context_.costs.Interference(bytes);
}

Tally Tallier::Base() const {
  Tally t{.bytes = {footprint_.last_segment_bytes},
          .transient_bytes = footprint_.last_segment_bytes};
  t.forward[kCompute] = footprint_.forward_seconds;
  t.backward[kCompute] = footprint_.backward_seconds;
  return t;
}

Tally Tallier::Of(const Footprint::Block& block, Saving saving) const {
  const auto mode = static_cast<size_t>(saving.mode);
  const int64_t kept = block.kept_bytes[mode];
  const Tier tier = saving.offloaded ? Tier::kHost : Tier::kDevice;
  Tally t;
  t.backward[kCompute] = block.recompute_seconds[mode];
  t.bytes[tier] = kept;
  t.transient_bytes = t.bytes.device;
  Copy(t, t.forward, steps_, {Tier::kDevice, tier}, kept);
  Copy(t, t.backward, steps_, {tier, Tier::kDevice}, kept);
  return t;
}

Tally Tallier::Of(const Footprint::Weight& weight,
                  const Decision& decision) const {
  Tally t;
  CountState(weight, decision, t);
  if (weight.reads() > 0) CountReads(weight, decision, t);
  if (weight.gradient_bytes > 0) CountGradient(weight, decision, t);
  return t;
}

// Its bytes, and its update.
void Tallier::CountState(const Footprint::Weight& weight,
                         const Decision& decision, Tally& t) const {
  const Placement& place = decision.placement;
  const int64_t size = CeilDiv(Elements(weight.shape),
                               decision.sharded ? context_.target.ranks : 1) *
                       SizeOf(DType::kF32);
  const bool is_read = weight.reads() > 0;
  const bool has_copy = weight.read_narrow;
  const Tier master = is_read && !has_copy ? place.weight : place.optimizer;
  t.bytes[master] += size;
  if (has_copy) t.bytes[place.weight] += size / 2;
  if (weight.gradient_bytes == 0) return;

  const int64_t slots = std::ssize(context_.optimizer->Slots()) * size;
  t.bytes[place.optimizer] += slots;
  const Tier site = place.update;
  for (const auto& [tier, bytes] :
       {std::pair(master, size), {place.optimizer, slots}}) {
    Copy(t, t.update, 1, {tier, site}, bytes);
    Copy(t, t.update, 1, {site, tier}, bytes);
  }
  Copy(t, t.update, 1, {place.gradient, site}, size);
  if (has_copy) Copy(t, t.update, 1, {site, place.weight}, size / 2);
  t.update[site == Tier::kHost ? StreamId::kHost : kCompute] +=
      context_.costs.MemorySeconds(
          (2 * slots) + (3 * size) + (has_copy ? size * 3 / 2 : 0), site);
}

void Tallier::CountReads(const Footprint::Weight& weight,
                         const Decision& decision, Tally& t) const {
  const auto read = [&](Load& part, double runs, int count) {
    if (decision.sharded) Send(t, part, runs, weight.gathered_bytes, count);
    Copy(t, part, runs, {decision.placement.weight, Tier::kDevice},
         ShareOf(weight.gathered_bytes, decision), count);
  };
  if (decision.residency != Residency::kStep) {
    read(t.forward, steps_, weight.forward_gathers);
    read(t.backward, steps_, weight.backward_gathers);
  } else if (decision.sharded) {
    read(t.first_forward, 1, 1);
    t.bytes.device += weight.gathered_bytes;
    t.transient_bytes += weight.gathered_bytes;
    if (!weight.read_in_backward || weight.forward_gathers == 0)
      t.uncertain_bytes += weight.gathered_bytes;
  }
}

void Tallier::CountGradient(const Footprint::Weight& weight,
                            const Decision& decision, Tally& t) const {
  const Tier tier = decision.placement.gradient;
  const int64_t whole = weight.gradient_bytes;
  const int64_t share = ShareOf(whole, decision);
  const bool deferred = decision.reduction == Reduction::kOnce;
  Send(t, deferred ? t.last_backward : t.backward, deferred ? 1 : steps_,
       whole / SizeOf(DType::kF32) * SizeOf(context_.reduce));

  t.bytes[tier] += share;
  const int64_t for_update = t.bytes.device;
  int64_t accumulator = tier == Tier::kDevice ? share : 0;
  if (deferred && decision.sharded) {
    t.bytes.device += whole - accumulator;
    t.transient_bytes += t.bytes.device - for_update;
    accumulator = whole;
    Copy(t, t.last_backward, 1, {Tier::kDevice, tier}, share);
  } else {
    Copy(t, t.backward, steps_, {Tier::kDevice, tier}, share);
    Copy(t, t.backward, steps_, {tier, Tier::kDevice}, share,
         (steps_ - 1) / steps_);
  }
  (steps_ > 1 ? t.accumulator_bytes : t.uncertain_bytes) += accumulator;
}

double Tallier::Estimate(const Tally& t) const {
  return PassSeconds(t.forward, t.first_forward) +
         ((steps_ - 1) * (PassSeconds(t.forward) + PassSeconds(t.backward))) +
         PassSeconds(t.backward, t.last_backward) + t.interference +
         t.update.Longest();
}

Load Tallier::MicroSteps(const Tally& t) const {
  return Load()
      .Add(t.forward, steps_)
      .Add(t.backward, steps_)
      .Add(t.first_forward)
      .Add(t.last_backward);
}

// Stage 0's reductions are all-reduces, so this only understates them.
double Tallier::LeastSeconds(const Tally& t, int64_t overlap) const {
  Load micro_steps = MicroSteps(t);
  Load update = t.update;
  for (const Route route : {Route{Tier::kHost, Tier::kDevice},
                            {Tier::kDevice, Tier::kHost},
                            {Tier::kDisk, Tier::kDevice},
                            {Tier::kDevice, Tier::kDisk}}) {
    const double seconds = context_.costs.CopySeconds(route, overlap);
    micro_steps[route.stream()] -= steps_ * seconds;
    update[route.stream()] -= seconds;
  }
  micro_steps[kCompute] +=
      std::max(0.0, t.interference -
                        (steps_ * context_.costs.Interference(2 * overlap)));
  return micro_steps.Longest() + update.Longest();
}

int64_t Tallier::LeastBytes(const Tally& t) {
  return t.bytes.device - std::min(t.uncertain_bytes, t.transient_bytes);
}

}  // namespace shardwright
