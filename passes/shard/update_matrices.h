#ifndef SHARDWRIGHT_PASSES_SHARD_UPDATE_MATRICES_H_
#define SHARDWRIGHT_PASSES_SHARD_UPDATE_MATRICES_H_

#include <functional>
#include <vector>

#include "shardwright/base/shared_string.h"
#include "shardwright/ir/optimizer.h"
#include "shardwright/passes/pass.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {

// One parameter's part in the update section.
struct ParameterStep {
  Update update;
  SharedString module;
  Decision decision;
  Shape part;  // Of the rank's part of the parameter.
};

// Emits the optimizer's MatrixRule for `matrices`, in the rounds of
// matrix_rounds.h. If the plan overlaps transfers, each round is transformed
// while the next travels to its owners and the one before travels back. So the
// scratch is that of a few rounds, whatever the size of the model.
//
// `meanwhile` is called once, to emit work that can hide the first exchange.
void UpdateMatrices(Rewriter& rewriter, const PassContext& context,
                    const std::vector<ParameterStep>& matrices,
                    const std::function<void()>& meanwhile);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_SHARD_UPDATE_MATRICES_H_
