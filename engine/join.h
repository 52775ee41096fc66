#ifndef SHARDWRIGHT_ENGINE_JOIN_H_
#define SHARDWRIGHT_ENGINE_JOIN_H_

#include <string>

#include "absl/status/statusor.h"
#include "shardwright/comm/launched_job.h"
#include "shardwright/engine/options.h"

namespace shardwright {

// Joins the other processes that mpiexec, srun or torchrun started, and is null
// if there are none. The first call decides for the life of the process, and
// later ones only set the timeout. Engine::Compile calls it, so a program need
// not, unless to choose `folder` or to know its rank sooner.
//
// GPU ranks with no MPI behind their launcher meet through files in `folder`,
// which all must see. Without a folder they are refused, as CPU ranks are.
absl::StatusOr<LaunchedJob*> JoinLaunch(const EngineOptions& options,
                                        const std::string& folder = ".");

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_JOIN_H_
