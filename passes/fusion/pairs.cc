// The passes that make one node of a node and the producer of its operand.

#include <algorithm>
#include <optional>
#include <vector>

#include "shardwright/ir/node_views.h"
#include "shardwright/passes/fusion/addends.h"
#include "shardwright/passes/fusion/fuser.h"
#include "shardwright/passes/fusion/fusion.h"

namespace shardwright {
namespace {

struct Pair {
  const Node* producer = nullptr;
  const Node* reader = nullptr;
  // The reader's operand that does not come from the producer, if it has one.
  ValueId other = kNoValue;
};

struct Rule {
  // Whether the pair can be one node. They are of one phase.
  bool (*matches)(const Graph&, const Fuser&, const Pair&);
  void (*emit)(const Graph&, Fuser&, const Pair&);
  // Whether that node stands where the producer did, or where the reader did.
  bool at_producer = true;
};

// By position, for both nodes of each pair.
std::vector<std::optional<Pair>> FindPairs(const Graph& graph,
                                           const Fuser& fuser,
                                           const Rule& rule) {
  std::vector<std::optional<Pair>> pairs(graph.node_count());
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& reader = graph.nodes()[position];
    if (reader.op->kind != OpKind::kKernel) continue;
    const size_t count = reader.inputs.size();
    for (size_t i = 0; i < std::min<size_t>(count, 2) && !pairs[position];
         ++i) {
      const int source = fuser.Position(reader.inputs[i]);
      const Pair pair{&graph.nodes()[source], &reader,
                      count > 1 ? reader.inputs[1 - i] : kNoValue};
      if (!pairs[source] && pair.producer->outputs.size() == 1 &&
          pair.producer->metadata.phase == reader.metadata.phase &&
          rule.matches(graph, fuser, pair)) {
        pairs[source] = pairs[position] = pair;
      }
    }
  }
  return pairs;
}

absl::StatusOr<bool> FusePairs(Graph& graph, const Rule& rule) {
  Fuser fuser(graph);
  const auto pairs = FindPairs(graph, fuser, rule);
  if (std::ranges::none_of(pairs, &std::optional<Pair>::has_value))
    return false;
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    const std::optional<Pair>& pair = pairs[position];
    if (!pair) {
      fuser.Copy(node);
    } else if (&node == (rule.at_producer ? pair->producer : pair->reader)) {
      rule.emit(graph, fuser, *pair);
    }
  }
  return fuser.Finish();
}

Pass PassOf(const char* name, const Rule& rule) {
  return {name,
          [rule](Graph& graph, const PassContext& /*context*/) {
            return FusePairs(graph, rule);
          },
          /*optional=*/true};
}

// Whether the reader adds to a result that nothing else reads, and that it does
// not broadcast.
bool IsSoleAddition(const Graph& graph, const Fuser& fuser, const Pair& pair) {
  const ValueId result = pair.producer->outputs[0];
  return pair.reader->Is(OpCode::kAdd) && fuser.HasOneReader(result) &&
         graph.type(result).elements() ==
             graph.type(pair.reader->outputs[0]).elements();
}

bool HasBias(const Graph& graph, const Fuser& fuser, const Pair& pair) {
  const std::optional<MatmulForm> matmul = AsMatmul(*pair.producer);
  if (!matmul || !matmul->is_plain() || !IsLinear(graph, *pair.producer) ||
      !IsSoleAddition(graph, fuser, pair)) {
    return false;
  }
  const int64_t columns = graph.type(pair.producer->outputs[0]).dim(1);
  const TensorType& bias = graph.type(pair.other);
  return bias.rank() > 0 && bias.dim(-1) == columns &&
         bias.elements() == columns &&
         graph.type(pair.reader->outputs[0]).dim(-1) == columns;
}

void EmitBiased(const Graph& graph, Fuser& fuser, const Pair& pair) {
  fuser.At(*pair.producer);
  std::vector<Tensor> inputs = fuser.InputsOf(*pair.producer);
  inputs.push_back(fuser.As(pair.other, {-1}));
  Attributes attributes = pair.producer->attributes;
  attributes.Set("bias", true);
  fuser.Emit("matmul", inputs, attributes, pair.reader->outputs,
             graph.types(pair.producer->outputs));
}

bool HasAddend(const Graph& graph, const Fuser& fuser, const Pair& pair) {
  const ValueId result = pair.producer->outputs[0];
  return IsSoleAddition(graph, fuser, pair) && PlusFormOf(*pair.producer) &&
         graph.type(pair.other).elements() == graph.type(result).elements() &&
         fuser.Position(pair.other) < fuser.Position(result);
}

void EmitPlus(const Graph& graph, Fuser& fuser, const Pair& pair) {
  const Node& node = *pair.producer;
  fuser.At(node);
  const Tensor addend = fuser.As(pair.other, graph.type(node.outputs[0]).shape);
  std::vector<Tensor> inputs = fuser.InputsOf(node);
  inputs.insert(inputs.begin(), addend);
  const AddingForm form = PlusFormOf(node).value_or(AddingForm());
  fuser.Emit(form.op, inputs, form.attributes, pair.reader->outputs,
             graph.types(node.outputs));
}

// An activation that is the product's only reader works in place as it is.
bool HasActivation(const Graph& graph, const Fuser& fuser, const Pair& pair) {
  return IsActivation(*pair.reader->op) && IsLinear(graph, *pair.producer) &&
         !fuser.HasOneReader(pair.producer->outputs[0]);
}

void EmitActivated(const Graph& graph, Fuser& fuser, const Pair& pair) {
  fuser.At(*pair.producer);
  Attributes attributes = pair.producer->attributes;
  attributes.Set("activation", pair.reader->op->name);
  fuser.Emit("matmul", fuser.InputsOf(*pair.producer), attributes,
             {pair.producer->outputs[0], pair.reader->outputs[0]},
             graph.types(pair.producer->outputs));
}

bool IsNormOfSum(const Graph& graph, const Fuser& fuser, const Pair& pair) {
  if (!pair.reader->Is(OpCode::kNorm) || !pair.producer->Is(OpCode::kAdd))
    return false;
  const ValueId sum = pair.producer->outputs[0];
  return fuser.Root(pair.reader->inputs[0]) == sum &&
         &graph.nodes()[fuser.Readers(sum).front()] == pair.reader &&
         std::ranges::all_of(pair.producer->inputs, [&](ValueId term) {
           return graph.type(term).elements() == graph.type(sum).elements();
         });
}

void EmitAddNorm(const Graph& graph, Fuser& fuser, const Pair& pair) {
  const Node& norm = *pair.reader;
  fuser.At(norm);
  std::vector<Tensor> inputs;
  inputs.reserve(pair.producer->inputs.size() + norm.inputs.size() - 1);
  for (const ValueId term : pair.producer->inputs) {
    inputs.push_back(fuser.As(term, graph.type(norm.inputs[0]).shape));
  }
  for (size_t i = 1; i < norm.inputs.size(); ++i) {
    inputs.push_back(fuser[norm.inputs[i]]);
  }
  fuser.Emit("add_norm", inputs, norm.attributes,
             {norm.inputs[0], norm.outputs[0], norm.outputs[1]});
}

}  // namespace

Pass FuseBiases() {
  return PassOf("fuse_biases", {HasBias, EmitBiased, /*at_producer=*/false});
}

Pass FuseAdditions() { return PassOf("fuse_additions", {HasAddend, EmitPlus}); }

Pass FuseActivations() {
  return PassOf("fuse_activations", {HasActivation, EmitActivated});
}

Pass FuseNorms() {
  return PassOf("fuse_norms",
                {IsNormOfSum, EmitAddNorm, /*at_producer=*/false});
}

}  // namespace shardwright
