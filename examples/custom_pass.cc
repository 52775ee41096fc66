// Adds a pass, which turns every GELU of a model into its tanh approximation.
// It runs before autograd, so the gradients follow.
//
//   ./bazelw run //examples:custom_pass

#include <iostream>
#include <vector>

#include "shardwright/shardwright.h"

namespace {

namespace sw = shardwright;

absl::StatusOr<bool> ApproximateGelu(sw::Graph& graph,
                                     const sw::PassContext& /*context*/) {
  sw::Rewriter rewriter(graph);
  for (const sw::Node& node : graph.nodes()) {
    if (node.Is("gelu")) {
      rewriter.At(node);
      rewriter.Map(node.outputs[0], GeluTanh(rewriter[node.inputs[0]]));
    } else {
      rewriter.Copy(node);
    }
  }
  return rewriter.Finish();
}

// Its loss is gelu(w x), with w = 1.
class OneGelu : public sw::nn::Model {
 public:
  sw::Tensor Loss(sw::nn::Inputs& inputs) const override {
    const sw::Tensor x = inputs.Floats("x", {1});
    return Gelu(x * weight_.In(x));
  }

 private:
  sw::nn::Parameter weight_{this, "weight", {1}, sw::nn::Init::Constant(1)};
};

absl::Status Run() {
  sw::Pipeline pipeline = sw::Pipeline::Default();
  SW_RETURN_IF_ERROR(
      pipeline.InsertBefore("autograd", {"approximate_gelu", ApproximateGelu}));

  sw::EngineOptions options;
  options.precision.compute = sw::DType::kF32;
  const sw::Batch batch = {{"x", std::vector{1.0F}}};
  SW_ASSIGN_OR_RETURN(sw::Engine engine,
                      sw::Engine::Compile(OneGelu(), options));
  SW_ASSIGN_OR_RETURN(const sw::Evaluation exact, engine.Evaluate(batch));
  SW_RETURN_IF_ERROR(engine.SetPipeline(pipeline));
  SW_ASSIGN_OR_RETURN(const sw::Evaluation approximate, engine.Evaluate(batch));
  std::cout << "gelu(1): " << exact.loss << " -> " << approximate.loss << '\n';
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << "error: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
