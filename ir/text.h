// The text form of a graph, one node a line:
//
//   %x = input {name="x"} : f32[4,8]
//   %y, %s = norm %x, %w {epsilon=1e-06} : f32[4,8], f32[4,2] @{module="ln"}
//   update:  // What follows is in this section.
//   report %y {name="y"}
//
// Attributes and metadata that have their defaults are left out. So may result
// types be, where the op does not declare them.

#ifndef SHARDWRIGHT_IR_TEXT_H_
#define SHARDWRIGHT_IR_TEXT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/program.h"

namespace shardwright {

// ParseGraph(ToText(graph)) == graph.
std::string ToText(const Graph& graph);

// Checks names and types, and nothing else that VerifyGraph does. An error
// begins with its line.
absl::StatusOr<Graph> ParseGraph(std::string_view text);

// A listing for people, with offsets, streams and waits.
std::string ToText(const Program& program);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_TEXT_H_
