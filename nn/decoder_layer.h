#ifndef SHARDWRIGHT_NN_DECODER_LAYER_H_
#define SHARDWRIGHT_NN_DECODER_LAYER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardwright/nn/attention.h"
#include "shardwright/nn/experts.h"
#include "shardwright/nn/gated_mlp.h"
#include "shardwright/nn/layers.h"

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
};

// A transformer layer: attention and then an MLP, each of which reads a norm of
// the residual stream and adds its result to it. The layer is a block, and its
// submodules have the names that transformers gives them.
class DecoderLayer : public Module {
 public:
  DecoderLayer(Module* parent, std::string_view name, int64_t width,
               const DecoderLayerOptions& options);

  // [batch, length, width] -> the same. SelfAttention and MixtureOfExperts
  // describe the other arguments.
  Tensor operator()(
      Tensor x, Tensor rotary_table, Tensor positions = {},
      std::vector<MixtureOfExperts::Routing>* routings = nullptr) const;

 private:
  SelfAttention attention_;
  std::optional<GatedMlp> mlp_;
  std::optional<MixtureOfExperts> experts_;
  std::optional<RmsNorm> before_attention_, after_attention_;
  std::optional<RmsNorm> before_mlp_, after_mlp_;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_DECODER_LAYER_H_
