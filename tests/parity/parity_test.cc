#include "shardwright/tests/parity/parity.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <iostream>
#include <span>
#include <vector>

#include "absl/strings/str_format.h"
#include "catch2/catch_test_macros.hpp"

namespace shardwright::parity {
namespace {

// With fusion and without. Also prints each case's worst errors, which
// docs/performance.md quotes.
void CheckEveryCase(const std::vector<Layout>& layouts,
                    std::span<const Case> cases = kCases) {
  for (const Case& test : cases) {
    Errors worst;
    for (size_t i = 0; i < 2 * layouts.size(); ++i) {
      Layout layout = layouts[i / 2];
      layout.fuses = i % 2 == 0;
      const Errors errors = Check(test, layout);
      worst = {std::max(worst.loss, errors.loss),
               std::max(worst.grad_norm, errors.grad_norm),
               std::max(worst.update, errors.update)};
    }
    std::cout << absl::StreamFormat(
        "%s %s %s, %d layouts: loss %.1e, norm %.1e, update %.1e\n",
        Name(layouts.front().compute), test.model, test.optimizer,
        layouts.size(), worst.loss, worst.grad_norm, worst.update);
  }
}

TEST_CASE("fp32 follows PyTorch at every stage, rank count and micro-batch") {
  std::vector<Layout> layouts;
  for (int stage = 0; stage <= 3; ++stage) {
    for (int ranks = 1; ranks <= 4; ++ranks) {
      // One micro-step; 3 to 12 of them; and several that overshoot the batch.
      const int64_t uneven = ranks <= 2 ? 5 : 6 - ranks;
      for (const int64_t micro : {kBatch / ranks, int64_t{1}, uneven}) {
        layouts.push_back({.ranks = ranks, .stage = stage, .micro = micro});
      }
    }
  }
  CheckEveryCase(layouts);
}

TEST_CASE("bf16 strays about as far from fp32 as PyTorch's bf16 does") {
  std::vector<Layout> layouts;
  for (int stage = 0; stage <= 3; ++stage) {
    const int ranks = stage + 1;
    for (const int64_t micro : {kBatch / ranks, int64_t{2}}) {
      layouts.push_back({DeviceKind::kCpu, DType::kBF16, ranks, stage, micro});
    }
  }
  CheckEveryCase(layouts);
}

TEST_CASE("fp16 strays an eighth as far") {
  const std::vector<Layout> layouts = {
      {DeviceKind::kCpu, DType::kF16, 3, 3, 2}};
  // Not under AdamW, whose error is in flipped signs and not in proportion.
  CheckEveryCase(layouts,
                 std::array{Case{"tied", "sgd"}, Case{"untied", "sgd"}});
  CheckEveryCase(layouts, kFamilies);
}

TEST_CASE("each family, on packed samples, follows PyTorch on single ones") {
  CheckEveryCase({{.ranks = 3, .stage = 3, .micro = 1},
                  {.ranks = 1, .stage = 0, .micro = kBatch},
                  {.ranks = 2, .stage = 1, .micro = 3},
                  {.ranks = 4, .stage = 2, .micro = 1},
                  {.ranks = 2, .stage = 3, .micro = 2, .frugal = true}},
                 kFamilies);
  CheckEveryCase({{DeviceKind::kCpu, DType::kBF16, 3, 3, 2}}, kFamilies);
}

TEST_CASE("adapters follow PEFT in every layout") {
  std::vector<Layout> layouts;
  for (int stage = 0; stage <= 3; ++stage) {
    for (int ranks = 1; ranks <= 3; ++ranks) {
      layouts.push_back({.ranks = ranks,
                         .stage = stage,
                         .micro = 5 - ranks,
                         .recomputes = (stage + ranks) % 2 == 0});
    }
  }
  for (const EngineOptions::Offload& offload :
       std::vector<EngineOptions::Offload>{{.optimizer = Tier::kHost},
                                           {.optimizer = Tier::kDisk},
                                           {.parameters = Tier::kHost},
                                           {.parameters = Tier::kDisk},
                                           {.activations = Tier::kHost},
                                           {.gradients = Tier::kHost}}) {
    layouts.push_back({.ranks = 2, .stage = 3, .micro = 2, .offload = offload});
  }
  CheckEveryCase(layouts, std::span(kAdapters).first(1));
  CheckEveryCase({{}, {.ranks = 3, .stage = 3, .micro = 1, .frugal = true}},
                 kAdapters);
  CheckEveryCase({{.ranks = 3, .stage = 3, .micro = 1, .frugal = true}},
                 kFamilyAdapters);
}

TEST_CASE("adapters on a 4-bit base follow PEFT on the widened weights") {
  CheckEveryCase({{.ranks = 1, .stage = 0},
                  {.ranks = 3, .stage = 1, .micro = 2, .recomputes = true},
                  {.ranks = 2, .stage = 2, .micro = 3},
                  {.ranks = 3, .stage = 3, .micro = 1, .frugal = true}},
                 kQuantized);
}

TEST_CASE("Muon is as near to PyTorch's as its runs are to each other") {
  using enum Tier;
  std::vector<Layout> layouts;
  for (int ranks = 1; ranks <= 4; ++ranks) {
    layouts.push_back({.ranks = ranks, .stage = ranks - 1, .micro = 3});
  }
  layouts.push_back({.ranks = 4, .stage = 0, .micro = 2});
  layouts.push_back({.ranks = 2, .stage = 3, .micro = 2, .frugal = true});
  layouts.push_back({.ranks = 3,
                     .stage = 2,
                     .micro = 4,
                     .offload = {.optimizer = kDisk, .update = kHost}});
  CheckEveryCase(layouts, kMuon);
  CheckEveryCase({{.compute = DType::kBF16},
                  {DeviceKind::kCpu, DType::kBF16, 4, 3, 3, /*frugal=*/true}},
                 kMuon);
}

TEST_CASE("slices of the sequence follow PyTorch and PEFT") {
  // Only in these fixtures is the MLP wider than attention's output.
  const std::vector<Case> cases = {{"tied", "adamw"},  {"tied", "sgd"},
                                   {"smollm2", "sgd"}, {"mistral", "sgd"},
                                   {"qwen2", "sgd"},   {"gpt2", "sgd"}};
  CheckEveryCase(
      {{.sliced = true},
       {.ranks = 2, .stage = 3, .micro = 2, .frugal = true, .sliced = true}},
      cases);
  CheckEveryCase({{.compute = DType::kBF16, .micro = 3, .sliced = true}},
                 cases);
  const std::vector<Case> adapted = {{"gpt2", "sgd", true},
                                     {"gpt2", "sgd", true, true}};
  CheckEveryCase({{.ranks = 2, .stage = 3, .micro = 3, .sliced = true}},
                 adapted);
}

}  // namespace
}  // namespace shardwright::parity
