// Muon, with the formulas of torch.optim.Muon. docs/muon.md shows its use.

#ifndef SHARDWRIGHT_NN_MUON_H_
#define SHARDWRIGHT_NN_MUON_H_

#include <functional>
#include <memory>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/optimizer.h"
#include "shardwright/nn/optimizers.h"

namespace shardwright::nn {

using ParameterNames = std::set<std::string, std::less<>>;

// Chooses Muon's parameters by what `forward` does with them: the matrices and
// stacks of matrices that train, and whose products go on to another layer.
// That leaves out output heads. Tables that are looked up are left out too.
//
// It refuses a glob of `options` that matches nothing, and an empty choice.
absl::StatusOr<ParameterNames> ChooseMuonMatrices(const Graph& forward,
                                                  const MuonOptions& options);

// Returns Muon for `matrices`, and AdamW for all other parameters.
std::unique_ptr<Optimizer> MakeMuon(const OptimizerOptions& options,
                                    ParameterNames matrices);

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_MUON_H_
