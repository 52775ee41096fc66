#include "shardwright/nn/model.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "shardwright/ir/builder.h"

namespace shardwright::nn {

Tensor Inputs::Floats(std::string_view name, const Shape& shape,
                      Location location) {
  return Declare({std::string(name), {DType::kF32, shape}}, location);
}

Tensor Inputs::Integers(std::string_view name, const Shape& shape,
                        Location location) {
  return Declare({std::string(name), {DType::kI32, shape}}, location);
}

Tensor Inputs::Labels(std::string_view name, const Shape& shape,
                      Location location) {
  return Declare({std::string(name), {DType::kI32, shape}, true}, location);
}

Tensor Inputs::Targets(std::string_view name, const Shape& shape,
                       Location location) {
  return Declare({.name = std::string(name),
                  .sample = {DType::kI32, shape},
                  .uncounted_targets = true},
                 location);
}

void Inputs::Report(std::string_view name, Operand values) {
  if (!IsUsable(values)) return;
  if (!IsFloat(values.dtype()) || values.rank() == 0 ||
      values.dim(0) != samples()) {
    Fail(values, "report",
         absl::StrCat("needs floats with the samples along axis 0, not ",
                      ToString(values.type())));
  } else if (!reports_.emplace(name, values).second) {
    Fail(values, "report", absl::StrCat("'", name, "' is reported twice"));
  }
}

void Inputs::Metric(std::string_view name, Operand values) {
  Report(name, values);
  metrics_.emplace(name);
}

void Inputs::Output(std::string_view name, Operand values) {
  if (!IsUsable(values)) return;
  if (values.rank() == 0 || values.dim(0) != samples()) {
    Fail(values, "output",
         absl::StrCat("needs the samples along axis 0, and has ",
                      ToString(values.type())));
  } else if (!outputs_.emplace(name, values).second) {
    Fail(values, "output", absl::StrCat("there are two named '", name, "'"));
  }
}

bool Inputs::IsUsable(const Operand& values) {
  if (values.expired()) {
    builder_->Locate(values.location());
    builder_->Fail("output",
                   "the Tensor was kept from an earlier call of the model");
  }
  return values.valid();
}

int64_t Inputs::samples() const { return builder_->options().samples; }

Tensor Inputs::Declare(const InputSpec& spec, const Location& location) {
  builder_->Locate(location);
  if (spec.name.starts_with('$')) {
    builder_->Fail("input", "names that begin with '$' are the engine's");
  }
  for (const InputSpec& other : specs_) {
    if (spec.labels && other.labels && other.name != spec.name) {
      builder_->Fail("input",
                     absl::StrCat("'", other.name, "' and '", spec.name,
                                  "' cannot both be the labels that the loss "
                                  "is averaged over"));
    }
  }
  const auto known = std::ranges::find(specs_, spec.name, &InputSpec::name);
  if (known == specs_.end()) {
    specs_.push_back(spec);
  } else {
    known->labels = known->labels || spec.labels;
    known->uncounted_targets |= spec.uncounted_targets;
  }
  TensorType type = spec.sample;
  type.shape.insert(type.shape.begin(), samples());
  return builder_->Input(spec.name, type);
}

}  // namespace shardwright::nn
