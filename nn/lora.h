// Low-rank adapters for the linear layers of any model. docs/adapters.md shows
// their use.

#ifndef SHARDWRIGHT_NN_LORA_H_
#define SHARDWRIGHT_NN_LORA_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/base/call_site.h"
#include "shardwright/nn/layers.h"
#include "shardwright/nn/module.h"

namespace shardwright::nn {

// Every linear layer but one named lm_head and the routers of experts.
inline constexpr const char* kAllLinear = "all-linear";

// A string is kAllLinear, or a regular expression for a layer's whole path. A
// list has paths, or their ends from after a dot.
using LoraTargets = std::variant<std::string, std::vector<std::string>>;

// The members have the meanings of PEFT's LoraConfig.
struct LoraOptions {
  static constexpr int64_t kMaxRank = 1 << 16;

  int64_t rank = 8;
  std::optional<double> alpha;  // Without it, the rank.
  double dropout = 0;
  LoraTargets targets = kAllLinear;
  bool rslora = false;

  // Returns alpha / rank, or with rslora alpha / sqrt(rank).
  double scale() const;
};

// Freezes all of `model`, and gives each targeted layer an adapter that trains.
// It refuses a target that matches nothing, or a layer that cannot take an
// adapter, and then changes nothing.
absl::Status AddLora(Module& model, const LoraOptions& options,
                     CallSite site = CallSite::current());

// Returns the layers that AddLora would adapt, in the model's order. An error
// continues a sentence that begins with what the targets are called.
absl::StatusOr<std::vector<Linear*>> FindLoraTargets(
    Module& model, const LoraTargets& targets);

// Whether any mixture of experts is in `model`. Those take no adapters.
bool HasExperts(Module& model);

// Whether `parameter` is the name of one of an adapter's matrices.
bool IsAdapterParameter(std::string_view parameter);

// Returns the names of the parameters that are no part of an adapter.
std::set<std::string> BaseParameters(const Module& model);

// This is the engine's WeightSource.
using ParameterSource = std::function<absl::Status(
    std::string_view name, int64_t offset, std::span<float> values)>;

// Returns a source for Engine::Compile that draws the model's adapters from
// `seed`, and reads all else from `base`. `model` need not outlive the call.
ParameterSource WithFreshAdapters(const Module& model, uint64_t seed,
                                  ParameterSource base);

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_LORA_H_
