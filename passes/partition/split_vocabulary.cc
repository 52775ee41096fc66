// It follows chunk_loss, so each chunk of a split head has its own exchange,
// and only one chunk's logits exist at a time.

#include <algorithm>
#include <string>
#include <vector>

#include "shardwright/ir/collectives.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/partition/partition.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// Emits the kernels of one node.
class VocabularySplitter {
 public:
  VocabularySplitter(const Node& node, const Mesh& mesh, Rewriter& rewriter)
      : node_(node),
        rewriter_(rewriter),
        ranks_(mesh,
               RankGroup::Parse(node.attributes.String(kVocabularyAttribute))
                   .value_or(RankGroup())),
        inputs_(rewriter.InputsOf(node)),
        attributes_(node.attributes) {
    attributes_.Set(kVocabularyAttribute, std::string());
  }

  void Run() {
    rewriter_.At(node_);
    if (node_.Is("embedding")) {
      attributes_.Set("masked", true);
      CopyWith(OwnIds(inputs_[0].dim(0), -1));
    } else if (node_.Is("embedding_grad")) {
      CopyWith(OwnIds(attributes_.Int("rows"), -1));
    } else if (node_.Is(OpCode::kCrossEntropyGrad)) {
      CopyWith(TargetsOrPast());
    } else {
      EmitLoss();
    }
  }

 private:
  // The ids, counted within this rank's `size`. Those of the others are
  // `other`.
  Tensor OwnIds(int64_t size, int64_t other) {
    if (!bounds_.valid())
      bounds_ =
          ranks_.OwnBounds(Iota(inputs_[1], {(ranks_.size() * size) + 1}, 0));
    return Apply("select_ids", inputs_[1], {bounds_},
                 {{"other", other}, {"rebase", true}});
  }

  int64_t columns() const { return inputs_[0].dim(-1); }
  int64_t classes() const {
    const int64_t classes = attributes_.Int("classes");
    return classes == 0 ? columns() : classes;
  }
  // Another rank's target lies past the classes, so it has no one-hot term.
  Tensor TargetsOrPast() { return OwnIds(classes(), columns()); }

  void CopyWith(Tensor ids) {
    Node own = node_;
    own.attributes = attributes_;
    inputs_[1] = ids;
    rewriter_.Copy(own, inputs_);
  }

  // For cross_entropy and cross_entropy_both. The rank that has a target has
  // its loss over its own classes, and corrects that by the others' sums.
  void EmitLoss() {
    const Tensor logits = inputs_[0];
    const std::vector<Tensor> own = rewriter_.builder().Add(
        "cross_entropy", {logits, OwnIds(classes(), 0)}, attributes_);
    if (own.empty()) return;
    const Tensor all = ranks_.AllGather(own[1]);
    const Tensor peak = Max(all, 0);
    const Tensor lse =
        Reshape(peak + Log(Sum(Exp(all - peak), 0)), own[1].shape());
    const Tensor has_target = Greater(Cast(OwnIds(classes(), -1), DType::kF32),
                                      Full(lse, {DType::kF32}, -1));
    const Tensor loss = (own[0] + (lse - own[1])) * has_target;
    if (node_.Is(OpCode::kCrossEntropy)) {
      rewriter_.Map(node_.outputs[0], loss);
      rewriter_.Map(node_.outputs[1], lse);
      return;
    }
    rewriter_.Map(node_.outputs[0],
                  Apply("cross_entropy_grad", logits,
                        {TargetsOrPast(), lse, inputs_[2]}, attributes_));
    rewriter_.Map(node_.outputs[1], loss);
  }

  const Node& node_;
  Rewriter& rewriter_;
  Collectives ranks_;
  std::vector<Tensor> inputs_;
  Attributes attributes_;
  Tensor bounds_;
};

absl::StatusOr<bool> RunSplitVocabulary(Graph& graph,
                                        const PassContext& context) {
  if (std::ranges::none_of(graph.nodes(), HasSplitVocabulary)) return false;
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    if (HasSplitVocabulary(node)) {
      VocabularySplitter(node, context.target.mesh(), rewriter).Run();
    } else {
      rewriter.Copy(node);
    }
  }
  return rewriter.Finish();
}

}  // namespace

Pass SplitVocabulary() { return {"split_vocabulary", RunSplitVocabulary}; }

}  // namespace shardwright
