#ifndef SHARDWRIGHT_NN_CUSTOM_OPTIMIZER_H_
#define SHARDWRIGHT_NN_CUSTOM_OPTIMIZER_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/base/call_site.h"
#include "shardwright/ir/tensor.h"
#include "shardwright/nn/optimizers.h"

namespace shardwright::nn {

// One parameter's update, or that of a piece of it: flat f32 tensors of one
// size.
struct ParameterUpdate {
  // A rule replaces these two with their next values.
  Tensor weight;
  std::vector<Tensor> slots;

  Tensor gradient;  // Clipped, and without the loss scale.
  Tensor rate;      // A scalar, after the schedule and the parameter's group.
  Tensor count;     // A scalar: the number of this update, from 1.
  double weight_decay = 0;  // This parameter's.
  // Of the whole parameter.
  std::string name;
  Shape shape;
};

// An update rule of a program's own. The engine shards, offloads and saves its
// state, and leaves all of it alone in a skipped step.
struct CustomOptimizer {
  std::string name;
  // The tensors kept for each parameter. They start as zeros.
  std::vector<std::string> slots;
  // Those of "betas", "eps", "momentum" and "weight_decay" that the rule reads.
  // A config that sets another gets a warning.
  std::vector<std::string> keys;
  // It must work element by element. Any other built-in op is refused.
  std::function<void(const OptimizerOptions&, ParameterUpdate&)> rule;
};

absl::Status CheckOptimizer(const CustomOptimizer& optimizer);

// Lets `optimizer.type` name it in a config. Thread-safe.
absl::Status RegisterOptimizer(CustomOptimizer optimizer,
                               CallSite site = CallSite::current());
// Null if there is none.
std::shared_ptr<const CustomOptimizer> FindOptimizer(std::string_view name);
std::vector<std::string> RegisteredOptimizers();

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_CUSTOM_OPTIMIZER_H_
