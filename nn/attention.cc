#include "shardwright/nn/attention.h"

#include "shardwright/ir/functions.h"

namespace shardwright::nn {

SelfAttention::SelfAttention(Module* parent, std::string_view name,
                             int64_t width, const SelfAttentionOptions& options)
    : Module(parent, name),
      options_(options),
      q_(this, "q_proj", width, options.heads * options.head_size,
         {options.qkv_bias, options.init}),
      k_(this, "k_proj", width, options.kv_heads * options.head_size,
         {options.qkv_bias, options.init}),
      v_(this, "v_proj", width, options.kv_heads * options.head_size,
         {options.qkv_bias, options.init}),
      o_(this, "o_proj", options.heads * options.head_size, width,
         {options.output_bias, options.init}) {
  if (options.qk_norm) {
    q_norm_.emplace(this, "q_norm", options.head_size, *options.qk_norm);
    k_norm_.emplace(this, "k_norm", options.head_size, *options.qk_norm);
  }
}

Tensor SelfAttention::operator()(Operand x, Tensor rotary_table,
                                 Tensor positions) const {
  const Scope scope = Enter(x);
  const Shape heads = {x.dim(0), x.dim(1), -1, options_.head_size};
  const auto rotated = [&](const Linear& project,
                           const std::optional<RmsNorm>& norm) {
    const Tensor y = Reshape(project(x), heads);
    return Rope(x.With(norm ? (*norm)(y) : y), rotary_table);
  };
  const Tensor q = rotated(q_, q_norm_);
  const Tensor k = rotated(k_, k_norm_);
  const Tensor v = Reshape(v_(x), heads);
  const Tensor mixed = Attention(x.With(q), k, v,
                                 {.causal = true,
                                  .scale = options_.scale,
                                  .window = options_.window,
                                  .positions = positions,
                                  .dropout = options_.dropout});
  return o_(Reshape(mixed, {x.dim(0), x.dim(1), -1}));
}

}  // namespace shardwright::nn
