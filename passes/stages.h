// The default pipeline, stage by stage. It takes the forward graph of one
// micro-batch, in fp32 and on whole weights, and gives one rank's graph of a
// whole optimizer step.

#ifndef SHARDWRIGHT_PASSES_STAGES_H_
#define SHARDWRIGHT_PASSES_STAGES_H_

#include <vector>

#include "shardwright/passes/pipeline.h"

namespace shardwright {

std::vector<Stage> DefaultStages();

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_STAGES_H_
