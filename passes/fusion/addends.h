// The forms of an op that add its result to another tensor.

#ifndef SHARDWRIGHT_PASSES_FUSION_ADDENDS_H_
#define SHARDWRIGHT_PASSES_FUSION_ADDENDS_H_

#include <optional>
#include <string>

#include "shardwright/ir/graph.h"

namespace shardwright {

// An op to emit in place of a node, with the addend as its first operand.
struct AddingForm {
  std::string op;
  Attributes attributes;
};

// Whether the node's first operand is an addend that it leaves intact.
bool TakesAddend(const Node& node);

// Returns the form of the node that gives the sum as a new value, if it has
// one.
std::optional<AddingForm> PlusFormOf(const Node& node);

// The form that adds into an fp32 accumulator. If the node takes an addend
// already, the accumulator takes its place.
std::optional<AddingForm> AccumulatingFormOf(const Node& node);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_FUSION_ADDENDS_H_
