// Each of the three kernels here takes tens of seconds to compile, which is why
// there are none for fp16 or for other tiles.

#include "cutlass/epilogue/collective/collective_builder.hpp"
#include "cutlass/gemm/collective/collective_builder.hpp"
#include "cutlass/gemm/device/gemm_universal_adapter.h"
#include "cutlass/gemm/group_array_problem_shape.hpp"
#include "cutlass/gemm/kernel/gemm_universal.hpp"
#include "shardwright/base/status.h"
#include "shardwright/kernels/cuda/cutlass/planner.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda::grouped {
namespace {

using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

// CUTLASS's name for our c is D, and for the addend C. A layout that is a
// pointer says that each group has strides of its own.
template <typename LayoutA, typename LayoutB, typename Result>
struct HopperKernel {
  using Factor = cutlass::bfloat16_t;
  using Size = cute::Shape<int32_t, int32_t, int32_t>;
  using Tile = cute::Shape<cute::_128, cute::_256, cute::_64>;
  // A cluster of two blocks would double the padding of each group's rows.
  using Cluster = cute::Shape<cute::_1, cute::_1, cute::_1>;
  static constexpr int kFactorAlignment = 16 / sizeof(Factor);
  static constexpr int kResultAlignment = 16 / sizeof(Result);

  using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Cluster,
      cutlass::epilogue::collective::EpilogueTileAuto, float, float, Result,
      RowMajor*, kResultAlignment, Result, RowMajor*, kResultAlignment,
      cutlass::epilogue::PtrArrayTmaWarpSpecializedCooperative>::CollectiveOp;
  using Mainloop = typename cutlass::gemm::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Factor, LayoutA*,
      kFactorAlignment, Factor, LayoutB*, kFactorAlignment, float, Tile,
      Cluster,
      cutlass::gemm::collective::StageCountAutoCarveout<static_cast<int>(
          sizeof(typename Epilogue::SharedStorage))>,
      cutlass::gemm::KernelPtrArrayTmaWarpSpecializedCooperative>::CollectiveOp;
  using Type = cutlass::gemm::kernel::GemmUniversal<
      cutlass::gemm::GroupProblemShape<Size>, Mainloop, Epilogue>;
};

// Points one of CUTLASS's arguments at an array of a GroupList. Its strides and
// sizes are tuples that store only their run-time integers, in order.
template <typename Theirs, typename Ours>
void PointAt(Theirs*& argument, GroupList::Each<Ours>& array) {
  static_assert(sizeof(Theirs) == sizeof(Ours) &&
                alignof(Theirs) <= alignof(Ours));
  argument = static_cast<Theirs*>(static_cast<void*>(&array));
}

absl::Status CheckCutlass(cutlass::Status status) {
  if (status == cutlass::Status::kSuccess) return absl::OkStatus();
  return Internal("CUTLASS failed: ", cutlassGetStatusString(status));
}

template <typename LayoutA, typename LayoutB, typename Result>
absl::StatusOr<CutlassPlan> PlanFor(const CutlassCall& call) {
  using Kernel = typename HopperKernel<LayoutA, LayoutB, Result>::Type;
  using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;
  using Order = typename Kernel::TileScheduler::RasterOrderOptions;

  typename Gemm::Arguments arguments;
  arguments.mode = cutlass::gemm::GemmUniversalMode::kGrouped;
  arguments.problem_shape.num_groups = call.groups;
  GroupList& list = *call.list;
  PointAt(arguments.problem_shape.problem_shapes, list.size);
  PointAt(arguments.mainloop.ptr_A, list.a);
  PointAt(arguments.mainloop.dA, list.a_stride);
  PointAt(arguments.mainloop.ptr_B, list.b);
  PointAt(arguments.mainloop.dB, list.b_stride);
  PointAt(arguments.epilogue.ptr_C, list.addend);
  PointAt(arguments.epilogue.dC, list.c_stride);
  PointAt(arguments.epilogue.ptr_D, list.c);
  PointAt(arguments.epilogue.dD, list.c_stride);
  arguments.epilogue.thread.alpha = 1;
  arguments.epilogue.thread.beta = call.adds ? 1 : 0;
  arguments.scheduler.raster_order =
      call.by_rows ? Order::AlongN : Order::AlongM;
  cutlass::KernelHardwareInfo& card = arguments.hw_info;
  SW_RETURN_IF_ERROR(Check(cudaGetDevice(&card.device_id), "cudaGetDevice"));
  card.sm_count = card.query_device_multiprocessor_count(card.device_id);

  SW_RETURN_IF_ERROR(CheckCutlass(Gemm::can_implement(arguments)));
  if (const size_t bytes = Gemm::get_workspace_size(arguments);
      bytes > call.workspace.size()) {
    return Internal("CUTLASS needs ", bytes, " bytes of workspace, and has ",
                    call.workspace.size());
  }
  cudaFuncAttributes attributes;
  SW_RETURN_IF_ERROR(
      Check(cudaFuncGetAttributes(&attributes, cutlass::device_kernel<Kernel>),
            "cudaFuncGetAttributes"));
  // The workspace holds only descriptors, which each launch writes anew.
  Gemm gemm;
  SW_RETURN_IF_ERROR(
      CheckCutlass(gemm.initialize(arguments, call.workspace.data())));
  return CutlassPlan([gemm](cudaStream_t stream) mutable {
    return CheckCutlass(gemm.run(stream));
  });
}

}  // namespace

absl::StatusOr<CutlassPlan> PlanCutlass(const CutlassCall& call) {
  if (call.product == Product::kWeightGradient) {
    return PlanFor<ColumnMajor, RowMajor, float>(call);
  }
  return call.product == Product::kForward
             ? PlanFor<RowMajor, ColumnMajor, cutlass::bfloat16_t>(call)
             : PlanFor<RowMajor, RowMajor, cutlass::bfloat16_t>(call);
}

}  // namespace shardwright::cuda::grouped
