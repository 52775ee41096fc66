#include "shardwright/nn/per_layer_inputs.h"

#include <cmath>
#include <numbers>

#include "shardwright/ir/functions.h"

namespace shardwright::nn {

PerLayerEmbedding::PerLayerEmbedding(Module* model, int64_t width,
                                     int64_t layers,
                                     const PerLayerInputOptions& options)
    : Module(model, ""),
      size_(options.size),
      table_(this, "embed_tokens_per_layer", options.vocab_size, layers * size_,
             {options.init, options.padding_id}),
      projection_(this, "per_layer_model_projection", width, layers * size_,
                  {.bias = false, .init = options.init}),
      norm_(this, "per_layer_projection_norm", size_, options.norm) {}

Tensor PerLayerEmbedding::operator()(Operand tokens, Tensor embedded) const {
  const Scope scope = Enter(tokens);
  const auto root = [](int64_t n) { return std::sqrt(static_cast<double>(n)); };
  const Shape by_layer = {tokens.dim(0), tokens.dim(1), -1, size_};
  const Tensor looked_up = Reshape(table_(tokens), by_layer) * root(size_);
  const Tensor projected =
      Reshape(projection_(embedded), by_layer) / root(embedded.dim(-1));
  return (norm_(projected) + looked_up) / std::numbers::sqrt2;
}

PerLayerGate::PerLayerGate(Module* layer, int64_t width,
                           const PerLayerInputOptions& options)
    : Module(layer, ""),
      gate_(this, "per_layer_input_gate", width, options.size,
            {.bias = false, .init = options.init}),
      projection_(this, "per_layer_projection", options.size, width,
                  {.bias = false, .init = options.init}),
      norm_(this, "post_per_layer_input_norm", width, options.norm) {}

Tensor PerLayerGate::operator()(Operand x, Tensor input) const {
  const Scope scope = Enter(x);
  return norm_(projection_(GeluTanh(gate_(x)) * input));
}

}  // namespace shardwright::nn
