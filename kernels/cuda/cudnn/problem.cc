#include "shardwright/kernels/cuda/cudnn/problem.h"

#include "shardwright/kernels/attention_heads.h"
#include "shardwright/kernels/cuda/ragged.h"

namespace shardwright::cuda::cudnn {

Problem ProblemOf(const KernelCall& call) {
  const Qkv operands = Qkv::Operands(call);
  const TensorType& q = operands.q.type;
  const int64_t window = call.attributes.Int("window");
  Problem problem{.backward = call.op == "attention_grad",
                  .dtype = q.dtype,
                  .batch = q.dim(0),
                  .length = q.dim(1),
                  .keys = operands.k.type.dim(1),
                  .heads = q.dim(2),
                  .key_heads = operands.k.type.dim(2),
                  .size = q.dim(3),
                  .query_stride = operands.q.stride,
                  .key_stride = operands.k.stride,
                  .scale = static_cast<float>(call.attributes.Float("scale")),
                  .causal = call.attributes.Bool("causal"),
                  .window = window < q.dim(1) ? window : 0,
                  .workspace_bytes = std::ssize(call.workspace)};
  if (call.attributes.Bool("packed")) {
    const catalog::RaggedLayout layout = RaggedLayoutOf(call);
    problem.batch = layout.slots;
    problem.ragged_tokens =
        catalog::RaggedLayout::PaddedTokens(q.dim(0) * q.dim(1));
    problem.workspace_bytes -= layout.bytes;
  }
  return problem;
}

Addresses AddressesOf(const KernelCall& call) {
  const Qkv operands = Qkv::Operands(call);
  std::byte* const workspace = call.workspace.data();
  Addresses at{.q = operands.q.data,
               .k = operands.k.data,
               .v = operands.v.data,
               .workspace = workspace};
  if (call.op == "attention") {
    at.out = call.outputs[0].data;
    at.lse = call.outputs[1].data;
  } else {
    const Qkv gradients = Qkv::Gradients(call);
    at.out = call.inputs[3].data;
    at.lse = call.inputs[4].data;
    at.dout = call.inputs[5].data;
    at.dq = gradients.q.data;
    at.dk = gradients.k.data;
    at.dv = gradients.v.data;
  }
  if (call.attributes.Bool("packed")) {
    const catalog::RaggedLayout layout = RaggedLayoutOf(call);
    at.lse = workspace + layout.stats;
    at.workspace = workspace + layout.bytes;
    at.lengths = workspace + layout.lengths;
    at.query_offsets = workspace;
    at.key_offsets = workspace + layout.offsets_pitch;
    at.out_offsets = workspace + (2 * layout.offsets_pitch);
    at.lse_offsets = workspace + (3 * layout.offsets_pitch);
  }
  return at;
}

}  // namespace shardwright::cuda::cudnn
