#include <algorithm>
#include <cstdint>

#include "shardwright/kernels/cuda/cutlass/groups.h"
#include "shardwright/kernels/cuda/cutlass/planner.h"
#include "shardwright/kernels/cuda/launch.h"
#include "shardwright/kernels/routing_rules.h"

namespace shardwright::cuda::grouped {
namespace {

// Thread g lists group g. The threads also clear a row, of which an empty
// group's gradient is the product, as CUTLASS takes no sum without terms.
struct ListGroups {
  __device__ void operator()(int64_t i) const {
    if (i < zero_count) zeros[i] = 0;
    if (i >= p.groups) return;
    const GroupRows rows = RowsOfGroup(p.offsets, i, p.rows);
    const auto count = static_cast<int32_t>(rows.count);
    // An empty group's first row may be past the end.
    const auto rows_of = [&](const void* data, int width) -> uint16_t* {
      if (count == 0) return zeros;
      return static_cast<uint16_t*>(const_cast<void*>(data)) +
             (rows.first * width);
    };
    list->a[i] = rows_of(p.a.data, p.a.width);
    if (p.product == Product::kWeightGradient) {
      const bool is_idle = count == 0 && p.addend != nullptr;
      list->size[i] = {is_idle ? 0 : p.c.height, p.c.width, std::max(count, 1)};
      list->b[i] = rows_of(p.b.data, p.b.width);
      list->addend[i] = list->c[i] = p.of_group[i];
    } else {
      list->size[i] = {count, p.c.width, p.a.width};
      list->b[i] = p.of_group[i];
      list->c[i] = rows_of(p.c.data, p.c.width);
      list->addend[i] =
          rows_of(p.addend != nullptr ? p.addend : p.c.data, p.c.width);
    }
    list->a_stride[i] = p.a.width;
    list->b_stride[i] = p.b.width;
    list->c_stride[i] = p.c.width;
  }

  Problem p;
  GroupList* list;
  uint16_t* zeros;
  int zero_count;
};

}  // namespace

Bound BindCutlass(Stream& stream, const Problem& problem,
                  std::span<std::byte> workspace) {
  if (!problem.factors_aligned || !problem.result_aligned) {
    return Invalid("a tensor does not begin on a multiple of 16 bytes");
  }
  // The workspace holds the list, the row of zeros, and then CUTLASS's own.
  const int zero_count = std::max(problem.a.width, problem.c.width);
  const size_t list_bytes = RoundUp(sizeof(GroupList), kAllocationAlignment);
  const size_t own_bytes =
      list_bytes + RoundUp(int64_t{2} * zero_count, kAllocationAlignment);
  if (own_bytes > workspace.size()) {
    return Internal("the workspace has no room for the list of groups");
  }
  auto* list = reinterpret_cast<GroupList*>(workspace.data());
  auto* zeros = reinterpret_cast<uint16_t*>(&workspace[list_bytes]);

  const CudaStream* own = &CudaStream::From(stream);
  SW_RETURN_IF_ERROR(own->Select());
  // Blocks that run at one time sweep the narrower factor, which stays in L2.
  SW_ASSIGN_OR_RETURN(
      const CutlassPlan plan,
      PlanCutlass({.product = problem.product,
                   .groups = problem.groups,
                   .list = list,
                   .adds = problem.addend != nullptr,
                   .by_rows = problem.product == Product::kWeightGradient &&
                              problem.c.height > problem.c.width,
                   .workspace = workspace.subspan(own_bytes)}));
  return InSequence({BindEach(stream, std::max(problem.groups, zero_count),
                              ListGroups{problem, list, zeros, zero_count}),
                     Kernel([plan, own] {
                       SW_RETURN_IF_ERROR(own->Select());
                       return plan(own->handle());
                     })});
}

}  // namespace shardwright::cuda::grouped
