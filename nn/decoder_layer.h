#ifndef SHARDWRIGHT_NN_DECODER_LAYER_H_
#define SHARDWRIGHT_NN_DECODER_LAYER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardwright/nn/attention.h"
#include "shardwright/nn/delta_net.h"
#include "shardwright/nn/experts.h"
#include "shardwright/nn/gated_mlp.h"
#include "shardwright/nn/layers.h"
#include "shardwright/nn/parallel_experts.h"
#include "shardwright/nn/per_layer_inputs.h"

namespace shardwright::nn {

struct DecoderLayerOptions {
  SelfAttentionOptions attention;
  RmsNormOptions norm;
  // Whether the results of attention and of the MLP are normalized too.
  bool post_norms = false;

  std::string mlp_name = "mlp";
  int64_t mlp_hidden = 0;  // The hidden size of the MLP, or of each expert.
  GatedMlpOptions mlp;
  // If given, a mixture of experts takes the place of the gated MLP.
  std::optional<ExpertsOptions> experts;
  // Unless this is 0, every token also goes through a gated MLP of this hidden
  // size, shared_expert, whose result a learned sigmoid weighs.
  int64_t shared_expert_hidden = 0;
  std::optional<ParallelExpertsOptions> parallel_experts;

  // If given, Gated DeltaNet takes the place of attention, as linear_attn.
  std::optional<DeltaNetOptions> delta_net;
  // Without these norms, attention and the MLP read the stream as it is.
  bool pre_norms = true;
  double residual_dropout = 0;  // For what those two add to the stream.
  // Whether a buffer, layer_scalar, multiplies the layer's result.
  bool scales_output = false;
};

// A transformer layer: attention and then an MLP, each of which reads a norm of
// the residual stream and adds its result to it. The layer is a block, and its
// submodules have the names that transformers gives them.
class DecoderLayer : public Module {
 public:
  DecoderLayer(Module* parent, std::string_view name, int64_t width,
               const DecoderLayerOptions& options,
               const std::optional<PerLayerInputOptions>& input = {});

  // [batch, length, width] -> the same. SelfAttention, MixtureOfExperts and
  // PerLayerGate describe the other arguments.
  Tensor operator()(Tensor x, Tensor rotary_table, Tensor positions = {},
                    std::vector<MixtureOfExperts::Routing>* routings = nullptr,
                    KeysAndValues* kv = nullptr, Tensor input = {}) const;

 private:
  void AddMlps(int64_t width, const DecoderLayerOptions& options);
  void AddNorms(int64_t width, const DecoderLayerOptions& options);
  // What the MLP and any experts make of the residual stream.
  Tensor FeedForward(Tensor x,
                     std::vector<MixtureOfExperts::Routing>* routings) const;

  double dropout_;
  std::optional<SelfAttention> attention_;
  std::optional<GatedDeltaNet> delta_net_;
  std::optional<GatedMlp> mlp_, shared_expert_;
  std::optional<Linear> shared_expert_gate_;
  std::optional<MixtureOfExperts> experts_;
  std::optional<ParallelExperts> parallel_experts_;
  std::optional<RmsNorm> before_attention_, after_attention_;
  std::optional<RmsNorm> before_mlp_, after_mlp_;
  std::optional<PerLayerGate> input_gate_;
  std::optional<Parameter> output_scale_;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_DECODER_LAYER_H_
