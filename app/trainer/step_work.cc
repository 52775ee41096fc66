#include "shardwright/app/trainer/step_work.h"

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "shardwright/nn/language_model.h"
#include "shardwright/nn/pairs.h"

namespace shardwright::trainer {
namespace {

// Returns no values if the batch has no such column.
std::span<const int32_t> IntegersOf(const Batch& batch, std::string_view name) {
  const auto column = batch.find(std::string(name));
  if (column == batch.end()) return {};
  return std::get<std::vector<int32_t>>(column->second);
}

}  // namespace

StepWork CountWork(const Batch& batch, int64_t length,
                   const PlanSummary& plan) {
  const auto targets = IntegersOf(batch, nn::LanguageModel::kTargets);
  const auto positions = IntegersOf(batch, nn::LanguageModel::kPositions);
  int64_t tokens = 0;
  // The sum of the sequences' squared lengths, which attention grows with.
  double squares = 0;
  for (int64_t i = 0; i < std::ssize(targets); ++i) {
    const int64_t position = positions.empty() ? i % length : positions[i];
    // A token of padding is a sequence by itself, and has no target.
    const bool is_padding =
        !positions.empty() && position == 0 && targets[i] < 0 &&
        (i + 1 == std::ssize(positions) || positions[i + 1] == 0);
    if (is_padding) continue;
    ++tokens;
    squares += static_cast<double>((2 * position) + 1);
  }
  const auto row = static_cast<double>(length);
  const double lanes =
      IntegersOf(batch, nn::PairRow::kPairs).empty() ? 1 : nn::PairRow::kLanes;
  const double attention = plan.sample_attention_flops / lanes;
  const double matmuls = (plan.sample_flops / lanes) - attention;
  return {tokens,
          (matmuls * static_cast<double>(tokens) / row) +
              (attention * squares / (row * row)),
          std::ranges::count_if(targets, [](int32_t id) { return id >= 0; })};
}

}  // namespace shardwright::trainer
