// Gemma 4's per-layer embeddings: each layer gets a small vector of its own for
// each token. The parameters are named as those of the modules' parents.

#ifndef SHARDWRIGHT_NN_PER_LAYER_INPUTS_H_
#define SHARDWRIGHT_NN_PER_LAYER_INPUTS_H_

#include <cstdint>
#include <optional>

#include "shardwright/nn/layers.h"

namespace shardwright::nn {

struct PerLayerInputOptions {
  int64_t vocab_size = 0;
  int64_t size = 0;  // Of a layer's vector.
  RmsNormOptions norm;
  Init init = Init::Normal(0.02F);
  std::optional<int64_t> padding_id;
};

// Makes the vectors of all layers, from a table and from the token's embedding.
class PerLayerEmbedding : public Module {
 public:
  PerLayerEmbedding(Module* model, int64_t width, int64_t layers,
                    const PerLayerInputOptions& options);

  // i32[batch, length] and [batch, length, width] ->
  // [batch, length, layers, size]
  Tensor operator()(Operand tokens, Tensor embedded) const;

 private:
  int64_t size_;
  Embedding table_;
  Linear projection_;
  RmsNorm norm_;
};

// Gates one layer's vector by the residual stream, and widens it.
class PerLayerGate : public Module {
 public:
  PerLayerGate(Module* layer, int64_t width,
               const PerLayerInputOptions& options);

  // [..., width] and [..., size] -> [..., width], to be added to `x`.
  Tensor operator()(Operand x, Tensor input) const;

 private:
  Linear gate_, projection_;
  RmsNorm norm_;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_PER_LAYER_INPUTS_H_
