#include "shardwright/nn/optimizers.h"

#include <string>
#include <vector>

#include "shardwright/ir/builder.h"

namespace shardwright::nn {
namespace {

double DecayOf(const OptimizerOptions& options, const Shape& shape) {
  return shape.size() >= 2 || options.decay_vectors ? options.weight_decay : 0;
}

class Sgd : public Optimizer {
 public:
  explicit Sgd(const OptimizerOptions& options) : options_(options) {}

  std::vector<std::string> Slots() const override { return {}; }

  Tensor Apply(const Update& u) const override {
    return shardwright::Apply("sgd", u.weight,
                              {u.gradient, u.rate, u.scale, u.apply},
                              {{"weight_decay", DecayOf(options_, u.shape)}});
  }

 private:
  OptimizerOptions options_;
};

class AdamW : public Optimizer {
 public:
  explicit AdamW(const OptimizerOptions& options) : options_(options) {}

  std::vector<std::string> Slots() const override {
    return {"exp_avg", "exp_avg_sq"};
  }

  Tensor Apply(const Update& u) const override {
    return shardwright::Apply(
        "adamw", u.weight,
        {u.slots[0], u.slots[1], u.gradient, u.rate, u.scale, u.apply, u.count},
        {{"beta1", options_.betas[0]},
         {"beta2", options_.betas[1]},
         {"epsilon", options_.eps},
         {"weight_decay", DecayOf(options_, u.shape)}});
  }

 private:
  OptimizerOptions options_;
};

}  // namespace

std::unique_ptr<Optimizer> MakeOptimizer(const OptimizerOptions& options) {
  switch (options.type) {
    case OptimizerType::kAdamW:
      return std::make_unique<AdamW>(options);
    case OptimizerType::kSgd:
      return std::make_unique<Sgd>(options);
  }
  return nullptr;
}

}  // namespace shardwright::nn
