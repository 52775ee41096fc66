#ifndef SHARDWRIGHT_NN_MODEL_H_
#define SHARDWRIGHT_NN_MODEL_H_

#include <cstdint>
#include <map>
#include <set>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "shardwright/ir/tensor.h"
#include "shardwright/ir/type.h"
#include "shardwright/nn/module.h"

namespace shardwright::nn {

// One column of a batch.
struct InputSpec {
  std::string name;
  TensorType sample;  // The type of one sample's part.
  bool labels = false;
  bool uncounted_targets = false;  // See Inputs::Targets.
};

// The micro-batch that a model's loss is built on. Each call declares a column
// of the batch by one sample's shape, and returns [samples(), shape...].
class Inputs {
 public:
  using Location = std::source_location;

  explicit Inputs(GraphBuilder* builder) : builder_(builder) {}

  Tensor Floats(std::string_view name, const Shape& shape,
                Location location = Location::current());
  Tensor Integers(std::string_view name, const Shape& shape,
                  Location location = Location::current());
  // Integers of which the negative ones are masked. A model has at most one
  // such column, and the step's loss is divided by its unmasked count.
  Tensor Labels(std::string_view name, const Shape& shape,
                Location location = Location::current());
  // Integers that may be masked as Labels are, but that are not counted. They
  // suit an objective whose loss is no mean over its targets.
  Tensor Targets(std::string_view name, const Shape& shape,
                 Location location = Location::current());

  // Divides the step's loss by the number of losses, even with Labels. That
  // suits an objective with one loss for each sample.
  void AverageLosses() { averages_losses_ = true; }

  // Has Engine::Evaluate return the sum over the samples of `values`, floats of
  // shape [samples(), ...]. It costs a training step nothing.
  void Report(std::string_view name, Operand values);

  // Has Engine::Step return the sum of all of `values`, divided by what the
  // loss is divided by. Engine::Evaluate has the plain sum among its reports.
  void Metric(std::string_view name, Operand values);

  // Has Engine::Predict and Engine::Evaluate return each sample's own `values`,
  // such as its prediction, as floats.
  void Output(std::string_view name, Operand values);

  // The engine picks it, so a model must work for any number.
  int64_t samples() const;

  bool averages_losses() const { return averages_losses_; }
  const std::vector<InputSpec>& specs() const { return specs_; }
  const std::map<std::string, Tensor>& reports() const { return reports_; }
  // The names of the reports that are metrics.
  const std::set<std::string>& metrics() const { return metrics_; }
  const std::map<std::string, Tensor>& outputs() const { return outputs_; }

 private:
  bool IsUsable(const Operand& values);
  Tensor Declare(const InputSpec& spec, const Location& location);

  GraphBuilder* builder_;
  bool averages_losses_ = false;
  std::vector<InputSpec> specs_;
  std::map<std::string, Tensor> reports_;
  std::set<std::string> metrics_;
  std::map<std::string, Tensor> outputs_;
};

// The root module of something to train: one or more networks, and the
// objective that they are trained for.
class Model : public Module {
 public:
  // Returns one loss per target, with the samples along axis 0. The step's loss
  // is their sum over the whole batch, divided by the number of unmasked labels
  // or, in a model without labels, by the number of losses. One sample's losses
  // must not depend on another sample, and a model in which they do is refused.
  virtual Tensor Loss(Inputs& inputs) const = 0;

  // Declares the outputs of Engine::Predict. By default they are those that
  // Loss declares. Only what they depend on is computed, so a batch needs no
  // labels.
  virtual void Predict(Inputs& inputs) const { Loss(inputs); }

  virtual bool has_loss() const { return true; }

  // If this is false, dropout does nothing even in training.
  virtual bool allows_dropout() const { return true; }
};

// A model that only predicts. Its engine has no gradients and no optimizer.
class InferenceModel : public Model {
 public:
  void Predict(Inputs& inputs) const override = 0;

  Tensor Loss(Inputs& /*inputs*/) const final { return {}; }
  bool has_loss() const final { return false; }
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_MODEL_H_
