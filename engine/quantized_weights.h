// Chooses the weights that EngineOptions::quantize applies to.

#ifndef SHARDWRIGHT_ENGINE_QUANTIZED_WEIGHTS_H_
#define SHARDWRIGHT_ENGINE_QUANTIZED_WEIGHTS_H_

#include <functional>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/engine/options.h"
#include "shardwright/engine/trace.h"
#include "shardwright/ir/nf4.h"
#include "shardwright/nn/model.h"

namespace shardwright {

struct HiddenMatrix {
  nf4::Matrix matrix;
  bool trainable = false;
};
using HiddenMatrices = std::map<std::string, HiddenMatrix, std::less<>>;

// Returns, by name, the matrices that only hidden linear layers or experts
// read. That leaves out those that suffer most from few bits: embeddings,
// output heads, the routers of experts, adapters, and modules that are kept in
// fp32.
absl::StatusOr<HiddenMatrices> FindHiddenMatrices(const nn::Model& model,
                                                  const Tracer& tracer,
                                                  int64_t samples);

// By the parameter's name.
using QuantizedWeights = std::map<std::string, nf4::Matrix, std::less<>>;

// Returns the hidden matrices that are frozen, as under transformers. If
// nothing trains and none of them is frozen, it takes them all. Finding none is
// an error.
absl::StatusOr<QuantizedWeights> ChooseQuantized(const nn::Model& model,
                                                 bool trains);

// Returns a tracer for an engine with these options. Its traces mark each
// quantised parameter, which shard_weights then stores packed. To the passes
// before that one it is a frozen weight like any other. They also mark the
// matmuls that run in fp8.
absl::StatusOr<Tracer> TracerFor(const nn::Model& model,
                                 const EngineOptions& options);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_QUANTIZED_WEIGHTS_H_
