#include "shardwright/tests/parity/fp8.h"

#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "shardwright/engine/engine.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/ir/functions.h"
#include "shardwright/nn/gated_mlp.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::parity {
namespace {

using testing::Floats;
using testing::Must;

class Block : public nn::GatedMlp {
 public:
  Block(Module* parent, std::string_view name)
      : GatedMlp(parent, name, 16, 48) {
    MarkAsBlock();
  }
};

// The stem has a bias and GPT-2's layout. The head stays in 16 bits.
class Network : public nn::Model {
 public:
  Tensor Loss(nn::Inputs& inputs) const override {
    Tensor h = stem_(inputs.Floats("x", {7, 32}));
    h = h + first_(h);
    h = h + second_(h);
    return SquaredError(head_(h), inputs.Floats("targets", {7, 16}));
  }

 private:
  nn::Linear stem_{this, "stem", 32, 16, {.bias = true, .transposed = true}};
  Block first_{this, "first"};
  Block second_{this, "second"};
  nn::Linear head_{this, "head", 16, 16, {.bias = false}};
};

// |ours - theirs| / |theirs - origin|, where the origin may be empty for 0.
double Distance(const Floats& ours, const Floats& theirs,
                const Floats& origin = {}) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < theirs.size(); ++i) {
    error += std::pow(double{ours.at(i)} - theirs[i], 2);
    size += std::pow(double{theirs[i]} - (origin.empty() ? 0 : origin[i]), 2);
  }
  return std::sqrt(error / size);
}

// A NaN is the worst.
void Worsen(double& worst, double error) {
  if (error > worst || std::isnan(error)) worst = error;
}

}  // namespace

EngineOptions Fp8Options(int ranks, int stage, int64_t micro) {
  EngineOptions options = testing::Sgd(0.1, 6, {ranks, stage, micro});
  options.precision.matmul = EngineOptions::Matmul::kFp8;
  options.keep_gradients = true;
  return options;
}

Fp8Errors CompareFp8(const EngineOptions& options) {
  const io::StoredTensors stored =
      Must(io::OpenSafetensors("tests/parity/fixture/fp8/sgd.safetensors"));
  const auto read = [&](const std::string& name) {
    const io::StoredTensor& tensor = stored.at(name);
    Floats values(Elements(tensor.shape));
    Must(tensor.Read(0, values));
    return values;
  };
  const Network model;
  Engine engine = Must(Engine::Compile(
      model, options,
      [&](std::string_view name, int64_t offset, std::span<float> values) {
        return stored.at(absl::StrCat("before.", name)).Read(offset, values);
      }));

  Fp8Errors errors;
  const Batch batch = {{"x", read("x")}, {"targets", read("targets")}};
  const Floats losses = read("losses");
  Worsen(errors.loss,
         std::abs((Must(engine.Evaluate(batch)).loss / losses[0]) - 1));
  for (size_t step = 0; step < losses.size(); ++step) {
    Worsen(errors.loss,
           Distance({Must(engine.Step(batch)).loss}, {losses[step]}));
    if (step > 0) continue;
    for (const nn::Parameter* parameter : model.parameters()) {
      const std::string& name = parameter->name();
      Worsen(errors.gradient, Distance(Must(engine.ReadGradient(name)),
                                       read("gradient." + name)));
    }
  }
  for (const nn::Parameter* parameter : model.parameters()) {
    const std::string& name = parameter->name();
    Worsen(errors.update,
           Distance(Must(engine.ReadParameter(name)), read("after." + name),
                    read("before." + name)));
  }
  return errors;
}

}  // namespace shardwright::parity
