#include "shardwright/nn/decoder_layer.h"

#include "shardwright/ir/functions.h"

namespace shardwright::nn {
namespace {

Tensor Normed(const std::optional<RmsNorm>& norm, Tensor x) {
  return norm ? (*norm)(x) : x;
}

}  // namespace

DecoderLayer::DecoderLayer(Module* parent, std::string_view name, int64_t width,
                           const DecoderLayerOptions& options,
                           const std::optional<PerLayerInputOptions>& input)
    : Module(parent, name), dropout_(options.residual_dropout) {
  if (options.delta_net) {
    delta_net_.emplace(this, "linear_attn", width, *options.delta_net);
  } else {
    attention_.emplace(this, "self_attn", width, options.attention);
  }
  AddMlps(width, options);
  AddNorms(width, options);
  if (input) input_gate_.emplace(this, width, *input);
  if (options.scales_output) {
    output_scale_.emplace(this, "layer_scalar", Shape{1}, Init::Constant(1),
                          Parameter::Kind::kBuffer);
  }
  MarkAsBlock();
}

void DecoderLayer::AddMlps(int64_t width, const DecoderLayerOptions& options) {
  const std::string& name = options.mlp_name;
  if (options.experts) {
    experts_.emplace(this, name, width, options.mlp_hidden, *options.experts);
  } else {
    mlp_.emplace(this, name, width, options.mlp_hidden, options.mlp);
  }
  if (options.shared_expert_hidden != 0) {
    shared_expert_.emplace(this, name + ".shared_expert", width,
                           options.shared_expert_hidden, options.mlp);
    shared_expert_gate_.emplace(this, name + ".shared_expert_gate", width, 1,
                                LinearOptions{false, options.mlp.init});
  }
  if (options.parallel_experts) {
    parallel_experts_.emplace(this, width, options.norm,
                              *options.parallel_experts);
  }
}

void DecoderLayer::AddNorms(int64_t width, const DecoderLayerOptions& options) {
  const auto add = [&](std::optional<RmsNorm>& norm, std::string_view name) {
    norm.emplace(this, name, width, options.norm);
  };
  // transformers gives this name to whichever norm comes next after attention.
  constexpr std::string_view kNext = "post_attention_layernorm";
  if (options.pre_norms) add(before_attention_, "input_layernorm");
  if (options.post_norms) add(after_attention_, kNext);
  if (options.pre_norms)
    add(before_mlp_, options.post_norms ? "pre_feedforward_layernorm" : kNext);
  if (options.post_norms) add(after_mlp_, "post_feedforward_layernorm");
}

Tensor DecoderLayer::operator()(
    Tensor x, Tensor rotary_table, Tensor positions,
    std::vector<MixtureOfExperts::Routing>* routings, KeysAndValues* kv,
    Tensor input) const {
  const Scope scope = Enter(x);
  const Tensor y = Normed(before_attention_, x);
  const Tensor attended = delta_net_
                              ? (*delta_net_)(y, positions)
                              : (*attention_)(y, rotary_table, positions, kv);
  x = x + Dropout(Normed(after_attention_, attended), dropout_);
  x = x + Dropout(Normed(after_mlp_, FeedForward(x, routings)), dropout_);
  if (input_gate_) x = x + (*input_gate_)(x, input);
  return output_scale_ ? x * output_scale_->In(x) : x;
}

Tensor DecoderLayer::FeedForward(
    Tensor x, std::vector<MixtureOfExperts::Routing>* routings) const {
  const Tensor y = Normed(before_mlp_, x);
  Tensor result = experts_ ? (*experts_)(y, routings) : (*mlp_)(y);
  if (shared_expert_) {
    const Tensor shared = (*shared_expert_)(y);
    result = result + (shared * Sigmoid((*shared_expert_gate_)(y)));
  }
  return parallel_experts_ ? (*parallel_experts_)(x, result) : result;
}

}  // namespace shardwright::nn
