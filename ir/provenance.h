#ifndef SHARDWRIGHT_IR_PROVENANCE_H_
#define SHARDWRIGHT_IR_PROVENANCE_H_

#include <cstdint>

#include "shardwright/ir/graph.h"

namespace shardwright {

struct Element {
  ValueId value = kNoValue;
  int64_t index = 0;  // Row-major.
};

// Follows an element back through the ops that only move elements, to the value
// that first held it.
Element OriginOf(const Graph& graph, Element element);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_PROVENANCE_H_
