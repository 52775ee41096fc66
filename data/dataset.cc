#include "shardwright/data/dataset.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/nn/language_model.h"
#include "shardwright/nn/pairs.h"

namespace shardwright::data {

Dataset::Dataset(std::vector<Source> sources, bool packs)
    : sources_(std::move(sources)), packs_(packs) {
  for (const Source& source : sources_) {
    starts_.push_back(counts_.samples);
    counts_ += source.counts();
  }
}

bool Dataset::has_pairs() const {
  return std::ranges::any_of(sources_, &Source::has_pairs);
}

std::vector<Share> Dataset::Mixture() const {
  if (sources_.size() == 1 || !sources_.front().weight) return {};
  std::vector<int64_t> samples;
  std::vector<double> weights;
  for (const Source& source : sources_) {
    samples.push_back(source.counts().samples);
    weights.push_back(source.weight.value_or(0));
  }
  return ShareEpoch(samples, weights);
}

absl::StatusOr<std::vector<int64_t>> Dataset::TypicalRows(
    const Sampler& sampler) const {
  constexpr int64_t kSteps = 16;
  std::vector<int64_t> rows;
  if (std::ranges::all_of(sources_, &Source::stream)) return rows;
  const int64_t count = std::min(kSteps, sampler.StepsPerEpoch());
  bool shorter = false;
  for (int64_t i = 0; i < count; ++i) {
    const std::vector<int64_t> indices =
        sampler.Step(i * sampler.StepsPerEpoch() / count);
    SW_ASSIGN_OR_RETURN(const Batch batch, Read(indices));
    const Column& tokens = batch.at(std::string(nn::LanguageModel::kTokens));
    rows.push_back(std::ssize(std::get<std::vector<int32_t>>(tokens)) /
                   sequence_length() / (has_pairs() ? nn::PairRow::kLanes : 1));
    shorter |= rows.back() < std::ssize(indices);
  }
  if (!shorter) rows.clear();
  return rows;
}

absl::StatusOr<Batch> Dataset::Read(std::span<const int64_t> indices) const {
  std::vector<Sample> samples;
  for (const int64_t index : indices) {
    const auto source =
        std::ranges::upper_bound(starts_.begin() + 1, starts_.end(), index) -
        starts_.begin() - 1;
    SW_ASSIGN_OR_RETURN(samples.emplace_back(),
                        sources_[source].Read(index - starts_[source]));
  }
  if (has_pairs()) return PackPairs(samples, sequence_length());
  Batch batch = Pack(samples, sequence_length());
  if (!packs_) batch.erase(std::string(nn::LanguageModel::kPositions));
  return batch;
}

absl::StatusOr<std::string> Dataset::Fingerprint() const {
  const std::vector<Share> mixture = Mixture();
  std::vector<std::string> parts;
  for (size_t i = 0; i < sources_.size(); ++i) {
    SW_ASSIGN_OR_RETURN(parts.emplace_back(), sources_[i].Fingerprint());
    if (!mixture.empty())
      absl::StrAppend(&parts.back(), " at a weight of ", mixture[i].draws,
                      " draws an epoch");
  }
  return absl::StrJoin(parts, ", and ");
}

}  // namespace shardwright::data
