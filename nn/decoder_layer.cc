#include "shardwright/nn/decoder_layer.h"

#include "shardwright/ir/functions.h"

namespace shardwright::nn {

DecoderLayer::DecoderLayer(Module* parent, std::string_view name, int64_t width,
                           const DecoderLayerOptions& options)
    : Module(parent, name),
      attention_(this, "self_attn", width, options.attention) {
  if (options.experts) {
    experts_.emplace(this, options.mlp_name, width, options.mlp_hidden,
                     *options.experts);
  } else {
    mlp_.emplace(this, options.mlp_name, width, options.mlp_hidden,
                 options.mlp);
  }
  before_attention_.emplace(this, "input_layernorm", width, options.norm);
  // transformers gives this name to whichever norm comes next after attention.
  (options.post_norms ? after_attention_ : before_mlp_)
      .emplace(this, "post_attention_layernorm", width, options.norm);
  if (options.post_norms) {
    before_mlp_.emplace(this, "pre_feedforward_layernorm", width, options.norm);
    after_mlp_.emplace(this, "post_feedforward_layernorm", width, options.norm);
  }
  MarkAsBlock();
}

Tensor DecoderLayer::operator()(
    Tensor x, Tensor rotary_table, Tensor positions,
    std::vector<MixtureOfExperts::Routing>* routings) const {
  const Scope scope = Enter(x);
  const auto normed = [](const std::optional<RmsNorm>& norm, Tensor y) {
    return norm ? (*norm)(y) : y;
  };
  const Tensor attended =
      attention_(normed(before_attention_, x), rotary_table, positions);
  x = x + normed(after_attention_, attended);
  const Tensor y = normed(before_mlp_, x);
  return x +
         normed(after_mlp_, experts_ ? (*experts_)(y, routings) : (*mlp_)(y));
}

}  // namespace shardwright::nn
