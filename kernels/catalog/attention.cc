#include "shardwright/kernels/catalog/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>

#include "shardwright/base/integer.h"

namespace shardwright::catalog {
namespace {

// What the choice depends on.
struct AttentionShape {
  explicit AttentionShape(const Signature& s)
      : dtype(s.inputs[0].dtype),
        batch(s.inputs[0].dim(0)),
        length(s.inputs[0].dim(1)),
        keys(s.inputs[1].dim(1)),
        heads(s.inputs[0].dim(2)),
        key_heads(s.inputs[1].dim(2)),
        size(s.inputs[0].dim(3)),
        query_stride(heads * size),
        scale(static_cast<float>(s.attributes.Float("scale"))),
        packed(s.attributes.Bool("packed")),
        drops(s.attributes.Float("dropout") != 0),
        capped(s.attributes.Float("softcap") != 0),
        has_sinks(s.attributes.Bool("sinks")) {
    if (const int64_t own = s.attributes.Int("joined_heads"); own != 0) {
      key_heads = (heads - own) / 2;
      heads = own;
    }
  }

  bool grouped() const { return heads != key_heads; }
  bool joined() const { return query_stride != heads * size; }
  int64_t queries() const { return batch * heads * length; }

  DType dtype;
  int64_t batch;
  int64_t length;
  int64_t keys;
  int64_t heads;
  int64_t key_heads;
  int64_t size;
  int64_t query_stride;
  float scale;
  bool packed;
  bool drops;
  bool capped;
  bool has_sinks;
};

bool IsHopper(const Target& target) { return target.architecture / 10 == 9; }

// Hopper and the data-centre Blackwells, for which cuDNN has kernels of their
// own. On the other GPUs it uses Ampere's.
bool HasNewCudnnKernels(const Target& target) {
  return IsHopper(target) || target.architecture / 10 == 10;
}

// Each thread holds a few fp32 tiles of up to 64 positions, padded to multiples
// of 16. The backward pass also holds two tensors as long as the keys, and in
// bf16 it packs some tiles in two ways.
KernelChoice CpuAttention(const AttentionShape& a, bool backward, bool flash,
                          const Target& target) {
  const bool pairs = flash && a.dtype == DType::kBF16;
  const int64_t keys = RoundUp(a.keys, 16);
  const int64_t side =
      std::min<int64_t>(64, std::max(keys, RoundUp(a.length, 16)));
  const int64_t rows = ((pairs ? 11 : 8) * side) + (backward ? 2 * keys : 0);
  const int64_t scores = (pairs ? 3 : 2) + (a.drops ? 1 : 0);
  const int64_t floats = (rows * RoundUp(a.size, 16)) + (scores * side * side);
  // Small tiles, the exponentials and the half-masked diagonal take the rest.
  return {.name = "cpu_attention",
          .unit = pairs ? Unit::kCpuNarrow : Unit::kFloat32,
          .efficiency = pairs ? 0.6 : 0.7,
          .workspace_bytes = target.threads * floats * 4};
}

// The efficiencies below are estimates. bench/kernels.cc measures them.

// The backward pass keeps sum(out * dout) for each query. For packed rows it
// also keeps an i32 for each tile, of 16 or more queries, or 8 in the widest
// heads.
KernelChoice Fp32Attention(const AttentionShape& a, bool backward) {
  const int64_t rows = a.size > 256 ? 8 : 16;
  const int64_t tiles =
      a.packed ? a.batch * a.heads * CeilDiv(a.length, rows) : 0;
  return {.name = kAttentionFp32,
          .efficiency = backward ? 0.2 : 0.33,
          .workspace_bytes = backward ? 4 * (a.queries() + tiles) : 0};
}

// It takes the maximum of the scores before it scales them, and numbers
// positions with 32 bits.
bool FlashTakes(const AttentionShape& a) {
  return IsNarrow(a.dtype) && a.scale > 0 && std::isnormal(a.scale) &&
         std::max(a.length, a.keys) <= 1 << 30;
}

KernelChoice FlashAttention(const AttentionShape& a, bool backward,
                            const Target& target) {
  // Where cuBLASLt has newer instructions than mma.sync, our share is smaller.
  double efficiency = backward ? 0.45 : 0.65;
  if (HasNewCudnnKernels(target)) efficiency *= IsHopper(target) ? 0.55 : 0.33;
  if (a.drops) efficiency *= 0.6;
  if (a.capped) efficiency *= 0.85;
  // The widest heads have so few rows in a block that it waits for the cache.
  if (a.size > 256) efficiency *= 0.4;
  // It multiplies the padding too.
  const auto width =
      std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(a.size, 64)));
  efficiency *= static_cast<double>(a.size) / static_cast<double>(width);
  const int64_t bytes = (kQueryStateBytes * a.queries()) +
                        (4 * a.batch * CeilDiv(a.length, kReachQueries));
  return {kFlash, Unit::kTensorCores, efficiency, backward ? bytes : 0};
}

// Our kernel must take the call too, as it checks cuDNN and stands in for it.
// cuDNN's dropout would draw other masks than ours, and our graph for it has no
// cap and no sinks.
bool CudnnTakes(const AttentionShape& a, const Target& target) {
  if (!FlashTakes(a) || a.drops || a.capped || a.has_sinks || a.length < 2 ||
      a.keys < 2 || a.size % 8 != 0 ||
      a.size > (IsHopper(target) ? 256 : 128)) {
    return false;
  }
  // Otherwise its workspace for ragged samples runs to many GiB.
  return !a.packed || (HasNewCudnnKernels(target) && a.size % 16 == 0 &&
                       !(a.joined() && a.grouped()));
}

// cuDNN sums dq in fp32, and makes dk and dv for each query head before it sums
// them over the groups. It pads the length to its tiles.
int64_t CudnnGradBytes(const AttentionShape& a, const Target& target) {
  if (a.packed) {
    const int64_t keys_and_values = a.grouped() ? 2 * a.heads * a.size : 0;
    return 4 * RaggedLayout::PaddedTokens(a.batch * a.length) *
           (a.heads + a.query_stride + keys_and_values);
  }
  const int64_t rows =
      a.batch * a.heads * RoundUp(std::max(a.length, a.keys), 128);
  // Ampere's kernels have a second buffer like dq's.
  const int64_t element_bytes =
      (HasNewCudnnKernels(target) ? 4 : 8) + (a.grouped() ? 4 : 0);
  return rows * (8 + (RoundUp(a.size, 64) * element_bytes));
}

KernelChoice CudnnAttention(const AttentionShape& a, bool backward,
                            const Target& target) {
  constexpr int64_t kCountersAndAlignment = 64 << 10;
  int64_t bytes = std::max(
      kCountersAndAlignment + (backward ? CudnnGradBytes(a, target) : 0),
      FlashAttention(a, backward, target).workspace_bytes);
  if (a.packed) bytes += RaggedLayout(a.batch, a.length, a.heads).bytes;
  const double efficiency = HasNewCudnnKernels(target) ? 0.55 : 0.65;
  return {kCudnn, Unit::kTensorCores, efficiency, bytes};
}

// In shorter rows, cuDNN would get samples of under 512 tokens. By estimate,
// those do not repay its extra launches and its passes over dq, dk and dv.
constexpr int64_t kShortestRaggedRow = 4096;

}  // namespace

KernelChoice ChooseAttention(const Signature& s, bool backward,
                             const Target& target) {
  const AttentionShape a(s);
  const std::string& asked = s.attributes.String("kernel");
  if (target.device == DeviceKind::kCpu) {
    return CpuAttention(a, backward, asked == kFlash, target);
  }
  if (asked == kCudnn && CudnnTakes(a, target)) {
    return CudnnAttention(a, backward, target);
  }
  if (!asked.empty() && FlashTakes(a)) {
    return FlashAttention(a, backward, target);
  }
  return Fp32Attention(a, backward);
}

bool IsFasterAttention(std::string_view kernel, const Signature& s,
                       const Target& target) {
  const AttentionShape a(s);
  if (target.device == DeviceKind::kCpu) {
    return kernel == kFlash && a.dtype == DType::kBF16;
  }
  const std::string_view now =
      ChooseAttention(s, /*backward=*/false, target).name;
  if (kernel == kFlash) return now == kAttentionFp32 && FlashTakes(a);
  return kernel == kCudnn && now != kCudnn && CudnnTakes(a, target) &&
         (now == kAttentionFp32 || !a.packed || a.length >= kShortestRaggedRow);
}

}  // namespace shardwright::catalog
