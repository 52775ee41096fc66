#include "shardwright/nn/muon.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/matmul_form.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"
#include "shardwright/nn/module.h"

namespace shardwright::nn {
namespace {

// A Newton-Schulz iteration is X = a X + (b A + c A^2) X, where A = X X^T.
constexpr int kIterations = 5;
constexpr double kA = 3.4445;
constexpr double kB = -4.7750;
constexpr double kC = 2.0315;
// The least norm that a matrix is divided by.
constexpr double kLeastNorm = 1e-7;

// addend + a x b, rounded once.
Tensor MatmulPlus(Tensor addend, Tensor a, Tensor b) {
  return Apply("matmul", addend, {a, b},
               MatmulForm{.addend = true}.ToAttributes(), {addend.type()});
}

// Divides each matrix of [count, rows, columns] by its Frobenius norm.
Tensor Normalized(Tensor matrices) {
  const Tensor flat = Reshape(matrices, {matrices.dim(0), -1});
  const Tensor norm = Sqrt(Sum(Square(flat), 1, /*keep_axis=*/true));
  const Tensor divisor = Maximum(norm, Full(norm, {DType::kF32}, kLeastNorm));
  return Reshape(flat / Cast(divisor, flat.dtype()), matrices.shape());
}

// Returns the result of the iterations, divided by a^kIterations.
//
// After i iterations it holds Y = X / a^i. The term a X is then Y itself, which
// a matmul adds at no cost, and only the small square matrices are scaled.
Tensor NewtonSchulz(Tensor matrices) {
  const bool tall = matrices.dim(1) > matrices.dim(2);
  Tensor y = Normalized(matrices);
  for (int i = 0; i < kIterations; ++i) {
    const double factor = std::pow(kA, 2 * i);  // A is factor * gram.
    const Tensor gram =
        Matmul(y, y, {.transpose_a = tall, .transpose_b = !tall});
    const Tensor polynomial =
        MatmulPlus(gram * (kB / (kC * factor)), gram, gram) *
        (kC * factor * factor / kA);
    y = tall ? MatmulPlus(y, y, polynomial) : MatmulPlus(y, polynomial, y);
  }
  return y;
}

double RateFactor(MuonOptions::AdjustLr rule, const Shape& shape) {
  const auto rows = static_cast<double>(shape.end()[-2]);
  const auto columns = static_cast<double>(shape.back());
  return rule == MuonOptions::AdjustLr::kOriginal
             ? std::sqrt(std::max(1.0, rows / columns))
             : 0.2 * std::sqrt(std::max(rows, columns));
}

// Both of its writes are steps of plain SGD, w -= rate * (scale * g + decay *
// w), so they leave the state alone in a skipped step as any update does.
class MuonRule : public MatrixRule {
 public:
  MuonRule(const OptimizerOptions& options, ParameterNames matrices)
      : options_(options.muon),
        rate_ratio_(options_.lr ? *options_.lr / options.lr : 1),
        matrices_(std::move(matrices)),
        average_(
            MakeOptimizer({.type = OptimizerType::kSgd, .weight_decay = 1})),
        descent_(MakeOptimizer({.type = OptimizerType::kSgd,
                                .lr = options_.lr.value_or(options.lr),
                                .weight_decay = options.weight_decay,
                                .groups = options.groups})) {}

  bool Updates(std::string_view parameter) const override {
    return matrices_.contains(parameter);
  }

  std::vector<std::string> Slots() const override {
    return {"momentum_buffer"};
  }

  // m = mu m + (1 - mu) g, and then Nesterov's mu m + (1 - mu) g.
  Tensor Direction(const Update& update) const override {
    const double mu = options_.momentum;
    Update average = update;
    average.weight = update.slots.front();
    average.slots.clear();
    average.rate = Full(update.rate, {DType::kF32}, 1 - mu);
    average.scale = -update.scale;
    const Tensor kept = average_->Apply(average) * mu;
    const Tensor fresh = update.gradient * (update.scale * (1 - mu));
    return Cast(kept + fresh, DType::kBF16);
  }

  Tensor Transform(Tensor directions) const override {
    return NewtonSchulz(directions);
  }

  Tensor Step(const Update& update) const override {
    Update descent = update;
    descent.gradient = Cast(update.gradient, DType::kF32);
    if (rate_ratio_ != 1) descent.rate = update.rate * rate_ratio_;
    descent.scale = Full(update.rate, {DType::kF32},
                         std::pow(kA, kIterations) *
                             RateFactor(options_.adjust_lr, update.shape));
    return descent_->Apply(descent);
  }

 private:
  MuonOptions options_;
  double rate_ratio_;
  ParameterNames matrices_;
  std::unique_ptr<Optimizer> average_;
  std::unique_ptr<Optimizer> descent_;
};

class MuonAndAdamW : public Optimizer {
 public:
  MuonAndAdamW(const OptimizerOptions& options, ParameterNames matrices)
      : adamw_(MakeOptimizer(options)), muon_(options, std::move(matrices)) {}

  std::vector<std::string> Slots() const override { return adamw_->Slots(); }
  Tensor Apply(const Update& update) const override {
    return adamw_->Apply(update);
  }
  const MatrixRule* matrix_rule() const override { return &muon_; }

 private:
  std::unique_ptr<Optimizer> adamw_;
  MuonRule muon_;
};

// The parameter that `value` is, or null. A matrix may have been cast,
// transposed or reshaped on the way.
const Node* ParameterBehind(const Graph& graph, ValueId value) {
  const Node* node = &graph.producer(value);
  const bool is_direct = AsParameter(*node).has_value();
  while (node->Is(OpCode::kCast) || node->Is(OpCode::kTranspose) ||
         node->Is(OpCode::kView)) {
    node = &graph.producer(node->inputs[0]);
  }
  if (!AsParameter(*node)) return nullptr;
  const int rank = graph.type(node->outputs[0]).rank();
  return rank == 2 || (rank > 2 && is_direct) ? node : nullptr;
}

ParameterNames HiddenMatrices(const Graph& graph) {
  ParameterNames hidden;
  ParameterNames tables;
  // By value: whether a later layer multiplies it, or floats made from it.
  std::vector<bool> feeds_layer(graph.value_count());
  for (const Node& node : graph.nodes() | std::views::reverse) {
    const bool feeds = std::ranges::any_of(node.outputs, [&](ValueId output) {
      return feeds_layer[output] && IsFloat(graph.type(output).dtype);
    });
    const bool multiplies = node.op->family == OpFamily::kMatmul ||
                            node.op->family == OpFamily::kGroupedMatmul;
    bool is_layer = false;
    for (const ValueId input : node.inputs) {
      const Node* source = ParameterBehind(graph, input);
      const auto parameter = source ? AsParameter(*source) : std::nullopt;
      if (!parameter) continue;
      is_layer = multiplies;
      if (multiplies && feeds && parameter->trainable) {
        hidden.insert(parameter->name);
      }
      if (node.Is("embedding")) tables.insert(parameter->name);
    }
    for (const ValueId input : node.inputs) {
      if (feeds || is_layer) feeds_layer[input] = true;
    }
  }
  for (const std::string& table : tables) hidden.erase(table);
  return hidden;
}

}  // namespace

absl::StatusOr<ParameterNames> ChooseMuonMatrices(const Graph& forward,
                                                  const MuonOptions& options) {
  ParameterNames matrices = HiddenMatrices(forward);
  for (const std::string& glob : options.exclude) {
    bool matches = false;
    for (const Node& node : forward.nodes()) {
      const auto parameter = AsParameter(node);
      if (!parameter || !MatchesGlob(glob, parameter->name)) continue;
      matches = true;
      matrices.erase(parameter->name);
    }
    if (matches) continue;
    return Invalid("optimizer.muon.exclude: '", glob,
                   "' matches no parameter; a glob must match a whole name, as "
                   "'*.gate.weight' does");
  }
  if (!matrices.empty()) return matrices;
  return Invalid(
      "optimizer.type is muon, and no matrix is left for it: embeddings, "
      "output "
      "heads, frozen weights and those in optimizer.muon.exclude do not count; "
      "set optimizer.type=adamw");
}

std::unique_ptr<Optimizer> MakeMuon(const OptimizerOptions& options,
                                    ParameterNames matrices) {
  return std::make_unique<MuonAndAdamW>(options, std::move(matrices));
}

}  // namespace shardwright::nn
