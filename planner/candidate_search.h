#ifndef SHARDWRIGHT_PLANNER_CANDIDATE_SEARCH_H_
#define SHARDWRIGHT_PLANNER_CANDIDATE_SEARCH_H_

#include <memory>

#include "shardwright/planner/planner.h"

namespace shardwright {

// The default planner: a best-first branch and bound over the candidates.
//
// It evaluates the candidate that looks fastest among those that look as if
// they fit, corrects its guesses by the result, and repeats. A candidate whose
// lower bounds rule it out is never evaluated. For a small model the search
// runs until none is left, and so is exact. For a large one it stops after a
// number of evaluations that falls as the model grows.
std::unique_ptr<Planner> MakeCandidateSearch();

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_CANDIDATE_SEARCH_H_
