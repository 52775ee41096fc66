#ifndef SHARDWRIGHT_ENGINE_TIMELINE_H_
#define SHARDWRIGHT_ENGINE_TIMELINE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "shardwright/ir/graph.h"

namespace shardwright {

// When each instruction of one step ran, or would run.
struct Timeline {
  struct Op {
    std::string name;
    Metadata metadata;  // Its module, source line, phase and stream.
    double predicted_seconds = 0;
  };
  // Times are seconds from the start of the step. A collective's span includes
  // the wait for the other ranks.
  struct Span {
    int op = 0;  // An index into `ops`.
    int rank = 0;
    int64_t micro_step = 0;
    double begin = 0;
    double end = 0;
  };

  std::vector<Op> ops;
  std::vector<Span> spans;  // Rank by rank, in launch order.
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_TIMELINE_H_
