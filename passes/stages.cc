#include "shardwright/passes/stages.h"

#include "shardwright/passes/fp8/fp8.h"
#include "shardwright/passes/fusion/fusion.h"
#include "shardwright/passes/invariants.h"
#include "shardwright/passes/offload/offload.h"
#include "shardwright/passes/partition/partition.h"
#include "shardwright/passes/rewrite/rewrite.h"
#include "shardwright/passes/schedule/schedule.h"
#include "shardwright/passes/shard/shard.h"
#include "shardwright/passes/slice/slice.h"

namespace shardwright {

std::vector<Stage> DefaultStages() {
  return {
      {"differentiate",
       {MixPrecision(), JoinProjections(), JoinAttentionHeads(),
        FlashAttention(), CudnnAttention(), Autograd(), FoldCasts(),
        RemoveDeadCode()},
       invariants::CheckGradients},
      {"fuse",
       {FuseBiases(), ChunkLoss(), SplitVocabulary(), MergeMatmuls(),
        CutlassExperts(), FuseRouting(), FuseAdditions(),
        RecomputeElementwise(), HoistElementwise(), FuseElementwise()},
       invariants::CheckOneMicroStep},
      {"recompute",
       {Recompute(), FuseActivations(), FuseNorms(), SliceSequence(),
        FuseSums(), FuseRotations(), CastToFp8(), FuseFp8Casts(),
        OffloadActivations()},
       invariants::CheckOneMicroStep},
      {"shard",
       {Unroll(), ShardWeights(), ReduceGradients(), ApplyOptimizer(),
        NarrowState(), CastBeforeGather(), KeepWorkingCopies(), GatherInFp8(),
        FuseAccumulation(), MergeExpertGradients(), MergeWeightGradients(),
        KeepPaddedWeights()},
       invariants::CheckShards},
      {"schedule",
       {BucketCollectives(), PrefetchGathers(), OverlapReductions()},
       invariants::CheckGathersAreRead},
      // It follows the schedule, so that a fetch stands where its gather does.
      {"offload",
       {FetchWeights(), OffloadGradients(), StreamUpdate(), FuseUpdate(),
        OverlapCopies()},
       invariants::CheckTiers},
  };
}

}  // namespace shardwright
