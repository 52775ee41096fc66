#include "shardwright/kernels/parts/parts.h"

#include <span>

namespace shardwright {
namespace {

KernelCall SumOfRows(Buffer x, Buffer sum) {
  const int64_t width = x.type.dim(-1);
  x.type.shape = {x.type.elements() / width, width};
  sum.type.shape = {1, width};
  return {"sum", {{"axis", int64_t{0}}}, {x}, {sum}};
}

std::vector<KernelCall> PartsOfNormGradSums(const KernelCall& call) {
  const std::span operands = std::span(call.inputs).last(4);
  const Buffer& dx = call.outputs[0];
  std::vector<KernelCall> parts = {{"norm_weight_grad",
                                    {},
                                    {operands[0], operands[1], operands[2]},
                                    {call.outputs[1]}}};
  if (call.attributes.Bool("sum_dy"))
    parts.push_back(SumOfRows(operands[0], call.outputs[2]));
  parts.push_back(
      {call.attributes.Bool("addend") ? "norm_grad_plus" : "norm_grad",
       {{"center", call.attributes.Bool("center")}},
       call.inputs,
       {dx}});
  if (call.attributes.Bool("sum_dx"))
    parts.push_back(SumOfRows(dx, call.outputs.back()));
  return parts;
}

}  // namespace

std::vector<KernelCall> PartsOf(const KernelCall& call) {
  const std::vector<Buffer>& in = call.inputs;
  const std::vector<Buffer>& out = call.outputs;
  std::vector<KernelCall> parts;
  if (call.op == "norm_grad_sums") {
    parts = PartsOfNormGradSums(call);
  } else if (call.op == "gelu_grad_sum") {
    parts = {{call.attributes.Bool("tanh") ? "gelu_tanh_grad" : "gelu_grad",
              {},
              in,
              {out[0]}},
             SumOfRows(out[0], out[1])};
  } else if (call.op == "rope_pair") {
    parts = {{"rope", call.attributes, {in[0], in[2]}, {out[0]}},
             {"rope", call.attributes, {in[1], in[2]}, {out[1]}}};
  }
  for (KernelCall& part : parts) {
    part.workspace = call.workspace;
    part.stream = call.stream;
  }
  return parts;
}

}  // namespace shardwright
