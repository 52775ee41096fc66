// Joined projections: linear layers that read one input, and whose results lie
// side by side in each row of one tensor. Each keeps a weight and a gradient of
// its own, so nothing that shards, offloads or saves them sees the join.
//
// A kernel takes the weights wherever they are. Those that follow each other in
// memory are one matrix to it, and so cost one matmul. passes/memory/ lays them
// out that way where it can. ir/ops/joined.cc has each op's contract.

#ifndef SHARDWRIGHT_IR_JOINED_H_
#define SHARDWRIGHT_IR_JOINED_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace shardwright::joined {

inline constexpr const char* kMatmul = "joined_matmul";
inline constexpr const char* kInputGrad = "joined_matmul_grad";
inline constexpr const char* kWeightGrad = "joined_weight_grad";
inline constexpr const char* kWeightGradPlus = "joined_weight_grad_plus";
inline constexpr const char* kWeightGradAdd = "joined_weight_grad_add";

// The ops that read such a tensor where it lies.
inline constexpr const char* kRope = "joined_rope";
inline constexpr const char* kGate = "gate";
inline constexpr const char* kGateGrad = "gate_grad";

inline constexpr std::array<std::string_view, 3> kGateActivations = {
    "silu", "gelu", "gelu_tanh"};

// Tensor cores need each part to begin on a multiple of this many bytes.
inline constexpr int64_t kAlignment = 16;

constexpr bool IsWeightGrad(std::string_view op) {
  return op.starts_with(kWeightGrad);
}

constexpr bool IsProduct(std::string_view op) {
  return op.starts_with(kMatmul) || IsWeightGrad(op);
}

// How many weights follow the first operand of kMatmul or kInputGrad.
constexpr size_t WeightCount(size_t operands, bool has_biases) {
  return (operands - 1) / (has_biases ? 2 : 1);
}

}  // namespace shardwright::joined

#endif  // SHARDWRIGHT_IR_JOINED_H_
