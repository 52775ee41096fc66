#include "shardwright/planner/estimate.h"

#include <algorithm>
#include <cmath>

namespace shardwright {
namespace {

// Copies come in bursts, so they begin to hold a pass up before their stream is
// full. A soft maximum shows that. It also shows a gain from relieving either
// of two streams that are equally full, where a hard one would stall the
// search.
double PassSeconds(const StreamSeconds& pass) {
  using enum StreamId;
  double sum = 0;
  for (const double seconds :
       {std::max(pass[kCompute], pass[kGather]), pass[kUpload], pass[kDownload],
        pass[kRead], pass[kWrite]}) {
    sum += seconds * seconds * seconds * seconds;
  }
  return std::sqrt(std::sqrt(sum));
}

}  // namespace

void StreamSeconds::Add(const StreamSeconds& other, double times) {
  for (int i = 0; i < kStreamCount; ++i)
    seconds_[i] += times * other.seconds_[i];
}

double StreamSeconds::Longest() const { return std::ranges::max(seconds_); }

double StreamSeconds::LongestTransfer() const {
  return *std::max_element(seconds_.begin() + 1, seconds_.end());
}

int64_t RunsOf(Section section, int64_t micro_steps) {
  if (section == Section::kMiddle) return std::max<int64_t>(micro_steps - 2, 0);
  return section == Section::kLast && micro_steps == 1 ? 0 : 1;
}

void PlanEstimate::Add(const PlanEstimate& other, int times) {
  for (size_t i = 0; i < sections.size(); ++i) {
    sections[i].forward.Add(other.sections[i].forward, times);
    sections[i].backward.Add(other.sections[i].backward, times);
    sections[i].interference += times * other.sections[i].interference;
  }
  update.Add(other.update, times);
  for (const Tier tier : kTiers) bytes[tier] += times * other.bytes[tier];
  free_at_backward += times * other.free_at_backward;
  free_at_update += times * other.free_at_update;
  accumulator_bytes += times * other.accumulator_bytes;
}

double PlanEstimate::Seconds(int64_t micro_steps) const {
  double seconds = update.Longest();
  for (const Section section : kMicroStepSections) {
    const MicroStep& step = sections[static_cast<size_t>(section)];
    seconds += static_cast<double>(RunsOf(section, micro_steps)) *
               (PassSeconds(step.forward) + PassSeconds(step.backward) +
                step.interference);
  }
  return seconds;
}

StreamSeconds PlanEstimate::MicroStepTotals(int64_t micro_steps) const {
  StreamSeconds total;
  for (const Section section : kMicroStepSections) {
    const MicroStep& step = sections[static_cast<size_t>(section)];
    const auto runs = static_cast<double>(RunsOf(section, micro_steps));
    total.Add(step.forward, runs);
    total.Add(step.backward, runs);
    total[StreamId::kCompute] += runs * step.interference;
  }
  return total;
}

int64_t PlanEstimate::LeastDeviceBytes() const {
  return bytes.device - std::min(free_at_backward, free_at_update);
}

}  // namespace shardwright
