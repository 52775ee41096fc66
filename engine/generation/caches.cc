#include "shardwright/engine/generation/caches.h"

#include <algorithm>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "shardwright/base/status.h"
#include "shardwright/engine/generation/chunk_graph.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright::generate {
namespace {

class CacheInserter {
 public:
  CacheInserter(Graph& graph, int64_t rows, int64_t context)
      : graph_(graph),
        uses_(graph.UseCounts()),
        rows_(rows),
        context_(context),
        rewriter_(graph) {}

  absl::StatusOr<bool> Run() {
    const auto first = std::ranges::find_if(graph_.nodes(), ReadsEarlierTokens);
    if (first == graph_.nodes().end()) return false;
    // With the inputs first, all the kernels make one CUDA graph.
    row_of_ = builder().Input(kRowsInput, graph_.type(first->inputs.back()));
    for (const Node& node : graph_.nodes()) {
      if (node.Is(OpCode::kInput)) rewriter_.Copy(node);
    }
    for (const Node& node : graph_.nodes()) {
      if (ReadsEarlierTokens(node)) {
        rewriter_.At(node);
        rewriter_.Map(node.outputs[0], Replace(node));
        SW_RETURN_IF_ERROR(builder().status());
      } else if (!node.Is(OpCode::kInput)) {
        rewriter_.Copy(node);
      }
    }
    return rewriter_.Finish();
  }

 private:
  GraphBuilder& builder() { return rewriter_.builder(); }

  Tensor Replace(const Node& node) {
    if (node.Is(OpCode::kAttention)) return Attend(node);
    const std::vector<Tensor> in = rewriter_.InputsOf(node);
    if (node.Is("causal_conv")) {
      const Tensor latest =
          State("latest", {in[0].dtype(), {rows_, in[1].dim(1), in[1].dim(0)}});
      return Both("cached_conv", {latest, Writable(node.inputs[0]), in[1],
                                  row_of_, in.back()})[1];
    }
    const Tensor states =
        State("states",
              {DType::kF32, {rows_, in[2].dim(2), in[1].dim(3), in[2].dim(3)}});
    return Both("cached_delta_rule",
                {states, Writable(node.inputs[2]), in[0], in[1], in[3], in[4],
                 row_of_, in.back()})[1];
  }

  Tensor Attend(const Node& node) {
    const std::vector<Tensor> in = rewriter_.InputsOf(node);
    const Tensor k = in[1];
    const Tensor positions = in.back();
    std::vector<Tensor>& cache =
        kv_caches_[{Source(node.inputs[1]), Source(node.inputs[2]), k.dim(2)}];
    if (cache.empty()) {
      const TensorType type{k.dtype(), {rows_, k.dim(2), context_, k.dim(3)}};
      cache = Both("cache_write", {State("keys", type), State("values", type),
                                   k, in[2], row_of_, positions});
    }
    std::vector<Tensor> operands = {cache[0], cache[1], in[0]};
    if (node.attributes.Bool("sinks")) operands.push_back(in[3]);
    operands.insert(operands.end(), {row_of_, positions});
    Attributes attributes;
    for (const AttributeSpec& spec : FindOp("cached_attention")->attributes)
      attributes.Set(spec.name, *node.attributes.Find(spec.name));
    return builder().AddOne("cached_attention", operands, attributes);
  }

  // The two results of an op, which are invalid if it fails.
  std::vector<Tensor> Both(const char* op, const std::vector<Tensor>& inputs) {
    std::vector<Tensor> results = builder().Add(op, inputs);
    results.resize(2);
    return results;
  }

  // The programs of all chunks number their caches alike, and so share them.
  Tensor State(const std::string& slot, const TensorType& type) {
    const std::string name = absl::StrCat("$cache.", caches_++);
    return builder().AddOne(
        "state", {}, {{"name", name}, {"slot", slot}, {"shape", type.shape}},
        {type});
  }

  bool IsReshape(ValueId value) const {
    const Node& node = graph_.producer(value);
    return node.Is(OpCode::kView) && graph_.type(node.inputs[0]).elements() ==
                                         graph_.type(value).elements();
  }

  // The old value of which this one is a reshape, or itself.
  ValueId Source(ValueId value) const {
    while (IsReshape(value)) value = graph_.producer(value).inputs[0];
    return value;
  }

  // The operand of an op that works in place. It is a copy unless a kernel made
  // it for that op alone.
  Tensor Writable(ValueId operand) {
    ValueId value = operand;
    while (uses_[value] == 1 && IsReshape(value))
      value = graph_.producer(value).inputs[0];
    const Tensor tensor = rewriter_[operand];
    const bool is_own =
        uses_[value] == 1 && graph_.producer(value).op->kind == OpKind::kKernel;
    return is_own ? tensor : Apply("copy", tensor, {}, {}, {tensor.type()});
  }

  const Graph& graph_;
  std::vector<int> uses_;
  int64_t rows_;
  int64_t context_;
  Rewriter rewriter_;
  Tensor row_of_;
  int caches_ = 0;
  // By the old keys and values, and their number of heads.
  std::map<std::tuple<ValueId, ValueId, int64_t>, std::vector<Tensor>>
      kv_caches_;
};

}  // namespace

Pass UseCaches(int64_t rows, int64_t context) {
  return {"use_caches", [=](Graph& graph, const PassContext& /*context*/) {
            return CacheInserter(graph, rows, context).Run();
          }};
}

}  // namespace shardwright::generate
