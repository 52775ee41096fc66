// A sparse mixture of experts, and the loss that balances their load.

#ifndef SHARDWRIGHT_NN_EXPERTS_H_
#define SHARDWRIGHT_NN_EXPERTS_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shardwright/ir/elementwise.h"
#include "shardwright/ir/experts.h"
#include "shardwright/ir/tensor.h"
#include "shardwright/nn/init.h"
#include "shardwright/nn/layers.h"
#include "shardwright/nn/module.h"

namespace shardwright::nn {

// How one parameter holds the gate and up projections of all experts.
enum class ExpertsJoin : uint8_t {
  kNone,
  // experts.gate_up_proj is [experts, 2 * hidden, width], with the gate first,
  // and experts.down_proj is [experts, width, hidden].
  kHalves,
  // gpt-oss's form. Those two have their last axes swapped, and the columns of
  // the gate and of the up projection take turns. Each has a bias, such as
  // experts.down_proj_bias [experts, width], and so has the router.
  kInterleaved,
};

struct ExpertsOptions {
  int64_t experts = 8;  // At most 256.
  int64_t per_token = 2;
  // Without it, a weight is uniform within 1 / sqrt(its inputs).
  std::optional<Init> init;
  // Whether the chosen experts' probabilities are scaled to sum to 1.
  bool normalize = true;
  // Keeps each projection of all experts in one parameter, so that the graph
  // does not grow with their number.
  bool stacked = false;
  ExpertsJoin join = ExpertsJoin::kNone;  // Joined experts are always stacked.
  std::string router_name = "gate";
  Tensor (*activation)(Operand) = Silu;
  // If given, it applies to the up projection as `activation` does to the gate.
  Tensor (*up_activation)(Operand) = nullptr;
};

// Sends each token to the `per_token` experts that its router rates highest.
// No token is dropped, and the experts' work does not grow with their number.
//
// The parameters are gate.weight [experts, width], and then for each N
// experts.N.w1.weight [hidden, width], .w2.weight [width, hidden] and
// .w3.weight [hidden, width]. An expert is w2(silu(w1 x) * w3 x). Stacked,
// w1, w3 and w2 are experts.gate_proj.weight, experts.up_proj.weight and
// experts.down_proj.weight, each with a first axis over the experts.
//
// The module is a block, since one op reads a weight of every expert.
class MixtureOfExperts : public Module {
 public:
  MixtureOfExperts(Module* parent, std::string_view name, int64_t width,
                   int64_t hidden, const ExpertsOptions& options = {});

  // Both are f32[..., experts].
  struct Routing {
    Tensor probabilities;  // The softmax over all experts. Differentiable.
    Tensor choices;        // 1 for each chosen expert, else 0. Constant.
  };

  // [..., width] -> the same. The chosen experts' probabilities weigh their
  // results. A tie goes to the lower expert. Appends to `routings` if given.
  Tensor operator()(Operand x, std::vector<Routing>* routings = nullptr) const;

  // The same, but the router reads `router_input`, and each expert's results
  // are multiplied by its element of `scales`, [experts].
  Tensor Steered(Operand x, Tensor router_input, Tensor scales) const;

 private:
  // One projection of all experts.
  struct Projection {
    // A weight for every expert, or else their one stack.
    std::deque<Parameter> weights;
    std::optional<Parameter> bias;
  };

  void AddJoined(Projection& projection, const std::string& name,
                 int64_t inputs, int64_t outputs);
  // The chosen experts, with the shares that weigh their results.
  Chosen Route(const Operand& x, std::vector<Routing>* routings) const;
  Tensor Run(const Operand& x, const Chosen& chosen) const;
  Tensor Project(const Projection& projection, const Operand& rows,
                 const Assignment& assignment) const;
  Tensor Hidden(const Operand& rows, const Assignment& assignment) const;

  ExpertsOptions options_;
  Linear router_;
  Projection gate_, up_, gate_up_, down_;
};

// transformers' load_balancing_loss_func without its coefficient, for each
// sequence by itself: experts * the sum over e of mean(choices[e]) *
// mean(probabilities[e]), where the means run over all layers and the
// sequence's tokens. Even routing gives `per_token`.
//
// The routings are [batch, length, experts], and there is at least one. The
// result is f32[batch, length], in which each token has its sequence's value.
// `positions` is invalid if each row is one sequence. For packed rows it is
// i32[batch, length]: a sequence starts at index 0, and wherever it is 0.
Tensor BalancingLoss(std::span<const MixtureOfExperts::Routing> layers,
                     Tensor positions);

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_EXPERTS_H_
