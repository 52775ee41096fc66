#ifndef SHARDWRIGHT_NN_OPTIMIZERS_H_
#define SHARDWRIGHT_NN_OPTIMIZERS_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/ir/optimizer.h"

namespace shardwright::nn {

class Module;
struct CustomOptimizer;

// kAdam adds the weight decay to the gradient, as kSgd and kAdagrad do. kAdamW,
// kLion and kMuon shrink the weights.
enum class OptimizerType : uint8_t {
  kAdamW,
  kSgd,
  kAdam,
  kLion,
  kAdagrad,
  kMuon
};
// As a config spells them, in that order.
inline constexpr auto kOptimizerNames = std::to_array<std::string_view>(
    {"adamw", "sgd", "adam", "lion", "adagrad", "muon"});

// The options that only some rules read.
inline constexpr auto kRuleKeys = std::to_array<std::string_view>(
    {"betas", "eps", "momentum", "weight_decay"});

// Parameters with a rate or a decay of their own.
struct ParameterGroup {
  // Globs over whole names, as for Module::Freeze.
  std::vector<std::string> parameters;
  // Their peak rate. They follow the schedule in proportion to it.
  std::optional<double> lr;
  // It applies to vectors too, whatever `decay_vectors` says.
  std::optional<double> weight_decay;
};

// Whether one of the group's globs matches the name.
bool Holds(const ParameterGroup& group, const std::string& parameter);

// For the hidden matrices under kMuon. The other parameters follow AdamW.
struct MuonOptions {
  // What the rate of a matrix is multiplied by, under PyTorch's names.
  enum class AdjustLr : uint8_t {
    kMatchRmsAdamW,  // 0.2 * sqrt(max(rows, columns))
    kOriginal,       // sqrt(max(1, rows / columns))
  };

  // Their peak rate, if it is not the optimizer's.
  std::optional<double> lr;
  double momentum = 0.95;
  AdjustLr adjust_lr = AdjustLr::kMatchRmsAdamW;
  // Globs over whole names, for hidden matrices that are to follow AdamW.
  std::vector<std::string> exclude;
};

// The `optimizer` section of a config.
struct OptimizerOptions {
  OptimizerType type = OptimizerType::kAdamW;
  double lr = 3e-4;
  std::array<double, 2> betas = {0.9, 0.95};
  double eps = 1e-8;
  double momentum = 0;
  double weight_decay = 0;
  // Whether parameters of fewer than two axes decay too.
  bool decay_vectors = false;
  // The largest global gradient norm. 0 turns clipping off.
  double clip_norm = 1;
  // Not a key. A parameter may be in one of them at most.
  std::vector<ParameterGroup> groups;
  // If it is set, it takes the place of `type`.
  std::shared_ptr<const CustomOptimizer> custom;
  MuonOptions muon;

  // That of `custom`, or of `type`.
  std::string_view name() const;
  // Whether the rule reads this one of kRuleKeys.
  bool Reads(std::string_view key) const;
};

// Refuses a glob that matches nothing in `model`, and a parameter that is in
// two groups.
absl::Status CheckGroups(const std::vector<ParameterGroup>& groups,
                         const Module& model);

// The update rule, with PyTorch's formulas, and for Lion its paper's. The rate
// and the clipping factor reach it as tensors. For kMuon it is only the AdamW
// of the other parameters: nn/muon.h makes the whole.
std::unique_ptr<Optimizer> MakeOptimizer(const OptimizerOptions& options);

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_OPTIMIZERS_H_
