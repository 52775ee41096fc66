#include "shardwright/kernels/catalog/products.h"

#include <algorithm>

#include "shardwright/base/integer.h"
#include "shardwright/ir/grouped_form.h"
#include "shardwright/ir/matmul_form.h"

namespace shardwright::catalog {
namespace {

constexpr int64_t kMiB = 1 << 20;

// For a product whose sums have up to `depth` terms. Each thread may pack a
// block of each matrix, after widening it from 16 bits.
KernelChoice CpuProduct(const TensorType& result, int64_t depth, DType operands,
                        const Target& target) {
  const auto padded = [](int64_t size, int64_t multiple) {
    return RoundUp(std::min(size, kMiB), multiple);
  };
  const int64_t m = padded(result.dim(-2), 16);
  const int64_t n = padded(result.dim(-1), 64);
  const int64_t k = padded(depth, 16);
  const int64_t copies = operands == DType::kF32 ? 1 : 2;
  const int64_t blocks = copies * 4 * ((m * k) + (k * n) + (m * n));
  // f16 is widened on every processor.
  return {.name = "cpu_matmul",
          .unit = operands == DType::kBF16 ? Unit::kCpuNarrow : Unit::kFloat32,
          .workspace_bytes = target.threads * std::min(2 * kMiB, blocks)};
}

// What the choice of a grouped matmul's kernel depends on.
struct GroupedShape {
  explicit GroupedShape(const Signature& s) {
    const GroupedForm form = GroupedForm::Of(s.attributes, s.inputs.size());
    const TensorType& a = s.inputs[form.a()];
    of_weight = form.of_weight;
    gathered = form.gathered;
    dtype = a.dtype;
    result_dtype = s.outputs[0].dtype;
    rows = (of_weight ? a : s.outputs[0]).dim(0);
    groups = s.inputs[form.offsets()].elements() - 1;
    left_width = a.dim(1);
    result_width = s.outputs[0].dim(-1);
  }

  // Whether the rows of every matrix are made of whole chunks of 16 bytes.
  bool aligned() const { return left_width % 8 == 0 && result_width % 8 == 0; }

  // The share of the arithmetic that is not on padding, with tiles of m x n and
  // slices of depth k. A group's last tile or slice is half full on average.
  double Fill(int64_t m, int64_t n, int64_t k) const {
    const auto share = [](int64_t used, int64_t all) {
      return static_cast<double>(used) / static_cast<double>(all);
    };
    const int64_t step = of_weight ? k : m;
    const int64_t filled = std::min(groups, rows);
    return share(rows, std::max(rows + (filled * step / 2), filled * step)) *
           share(left_width, RoundUp(left_width, of_weight ? m : k)) *
           share(result_width, RoundUp(result_width, n));
  }

  bool of_weight;
  bool gathered;
  DType dtype;
  DType result_dtype;
  int64_t rows;  // Over all groups.
  int64_t groups;
  int64_t left_width;
  int64_t result_width;
};

// The grouped matmuls' efficiencies are estimates. bench/kernels.cc measures
// them.

KernelChoice GroupedMma(const GroupedShape& shape, const Target& target) {
  // On Ampere and Ada, cuBLASLt has the same instructions and a like pipeline,
  // and gains by choosing among tiles. On Hopper and the data-centre Blackwells
  // it has instructions with about two and three times the rate of mma.sync.
  double efficiency = 0.8;
  if (target.architecture / 10 == 9) efficiency *= 0.55;
  if (target.architecture / 10 == 10) efficiency *= 0.33;
  // It then copies element by element, and waits for each copy.
  if (!shape.aligned()) efficiency *= 0.25;
  return {kGroupedMma, Unit::kTensorCores,
          efficiency * shape.Fill(128, 128, 32)};
}

// It is compiled for few types, and TMA cannot gather rows.
bool CutlassTakes(const GroupedShape& shape, const Target& target) {
  return target.architecture == 90 && shape.dtype == DType::kBF16 &&
         shape.aligned() && !shape.gathered &&
         (!shape.of_weight || shape.result_dtype == DType::kF32);
}

// It has cuBLASLt's instructions, but only one tile, and changes its
// descriptors from group to group. Those and the list of groups take up to 128
// KiB, beside a row of zeros.
KernelChoice Cutlass(const GroupedShape& shape) {
  return {kCutlass, Unit::kTensorCores, 0.8 * shape.Fill(128, 256, 64),
          (kMiB / 8) + (2 * std::max(shape.left_width, shape.result_width))};
}

// With fewer rows than this in a group, the time goes into reading or writing
// the weights, and our smaller tiles keep more multiprocessors at that.
constexpr int64_t kFewestCutlassRows = 64;

}  // namespace

KernelChoice ChooseMatmul(const Signature& s, const Target& target) {
  const TensorType& a =
      s.inputs[MatmulForm::Of(s.attributes, s.inputs.size()).a()];
  const TensorType& result =
      *std::ranges::max_element(s.outputs, {}, &TensorType::bytes);
  if (target.device == DeviceKind::kCpu) {
    return CpuProduct(result, a.dim(s.attributes.Bool("transpose_a") ? -2 : -1),
                      a.dtype, target);
  }
  // cuBLASLt asks for 32 MiB on Hopper. A small product has no use for it.
  return {.name = "cublaslt",
          .unit = IsNarrow(a.dtype) ? Unit::kTensorCores : Unit::kFloat32,
          .workspace_bytes =
              std::min(32 * kMiB, RoundUp(16 * result.bytes(), kMiB))};
}

KernelChoice ChooseGroupedMatmul(const Signature& s, const Target& target) {
  const GroupedShape shape(s);
  if (target.device == DeviceKind::kCpu) {
    return CpuProduct(s.outputs[0],
                      shape.of_weight ? shape.rows : shape.left_width,
                      shape.dtype, target);
  }
  if (!IsNarrow(shape.dtype)) return {.name = kGroupedFp32, .efficiency = 0.6};
  return s.attributes.String("kernel") == kCutlass &&
                 CutlassTakes(shape, target)
             ? Cutlass(shape)
             : GroupedMma(shape, target);
}

bool IsCutlassFaster(const Signature& s, const Target& target) {
  const GroupedShape shape(s);
  return CutlassTakes(shape, target) &&
         shape.rows >= kFewestCutlassRows * shape.groups;
}

}  // namespace shardwright::catalog
