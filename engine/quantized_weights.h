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

// By the parameter's name.
using QuantizedWeights = std::map<std::string, nf4::Matrix, std::less<>>;

// Returns the frozen matrices that only linear layers or experts read. As under
// transformers, that leaves out embeddings, output heads, the routers of
// experts, adapters, and modules that are kept in fp32. If nothing trains and
// none of the matrices is frozen, it takes them all. Finding none is an error.
absl::StatusOr<QuantizedWeights> ChooseQuantized(const nn::Model& model,
                                                 bool trains);

// Returns a tracer for an engine with these options. Its traces mark each
// quantised parameter, which shard_weights then stores packed. To the passes
// before that one it is a frozen weight like any other.
absl::StatusOr<Tracer> TracerFor(const nn::Model& model,
                                 const EngineOptions& options);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_QUANTIZED_WEIGHTS_H_
