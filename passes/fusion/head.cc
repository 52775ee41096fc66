#include "shardwright/passes/fusion/head.h"

#include <algorithm>

#include "shardwright/ir/functions.h"
#include "shardwright/ir/joined.h"
#include "shardwright/ir/node_views.h"

namespace shardwright {
namespace {

// The gradient of what the head's matmul gives.
ValueId GradientOfProduct(const Head& head) {
  return (head.cap != nullptr ? head.dcap : head.dlogits)->outputs[0];
}

// Takes the one reader of dlogits for the gradient of the cap, if it is that.
bool FindCapGradient(const Graph& graph, const Fuser& fuser, Head& head) {
  const std::vector<int>& readers = fuser.Readers(head.dlogits->outputs[0]);
  if (readers.size() != 1) return false;
  head.dcap = &graph.nodes()[readers[0]];
  head.positions.push_back(readers[0]);
  return head.dcap->Is("soft_cap_grad") &&
         head.dcap->attributes == head.cap->attributes &&
         fuser.Root(head.dcap->inputs[1]) == head.logits->outputs[0];
}

// Which of the head's gradients `node` computes, or null. It goes by what the
// node multiplies or sums, so it holds whichever pass made the node.
const Node** RoleOf(const Graph& graph, const Fuser& fuser, const Node& node,
                    Head& head) {
  const Node& logits = *head.logits;
  const TensorType& type = graph.type(logits.outputs[0]);
  if (node.Is(OpCode::kSum)) {
    const bool over_rows =
        logits.inputs.size() == 3 && node.attributes.Int("axis") == 1 &&
        graph.type(node.inputs[0]).shape == Shape{1, type.dim(0), type.dim(1)};
    return over_rows ? &head.dbias : nullptr;
  }
  const std::optional<MatmulForm> matmul = AsMatmul(node);
  if (!matmul || !matmul->is_plain()) return nullptr;
  const auto is_like = [&](int input, ValueId value) {
    return fuser.Root(node.inputs[input]) == fuser.Root(value) &&
           graph.type(node.inputs[input]) == graph.type(value);
  };
  const auto is_dlogits = [&](int input) {
    return fuser.Root(node.inputs[input]) == GradientOfProduct(head) &&
           graph.type(node.inputs[input]) == type;
  };
  const bool by_rows = logits.attributes.Bool("transpose_b");
  const bool transpose_b = matmul->transpose_b;
  if (!matmul->transpose_a) {
    return is_dlogits(0) && is_like(1, logits.inputs[1]) &&
                   transpose_b != by_rows
               ? &head.dstates
               : nullptr;
  }
  return !transpose_b && is_dlogits(by_rows ? 0 : 1) &&
                 is_like(by_rows ? 1 : 0, logits.inputs[0])
             ? &head.dweight
             : nullptr;
}

// Finds the nodes that read the gradient at `position`.
bool FindGradients(const Graph& graph, const Fuser& fuser, int position,
                   Head& head) {
  const Node& dlogits = graph.nodes()[position];
  if (!dlogits.Is(OpCode::kCrossEntropyGrad) ||
      fuser.Root(dlogits.inputs[2]) != head.loss->outputs[1] ||
      fuser.Root(dlogits.inputs[1]) != fuser.Root(head.loss->inputs[1])) {
    return false;
  }
  head.dlogits = &dlogits;
  head.anchor = position;
  head.positions.push_back(position);
  if (head.cap != nullptr && !FindCapGradient(graph, fuser, head)) return false;
  for (const int reader : fuser.Readers(GradientOfProduct(head))) {
    const Node** role = RoleOf(graph, fuser, graph.nodes()[reader], head);
    if (role == nullptr || *role != nullptr) return false;
    *role = &graph.nodes()[reader];
    head.positions.push_back(reader);
  }
  return true;
}

// `count` entries along axis 0 of `x`, from `first` on.
Tensor Rows(Tensor x, int64_t first, int64_t count) {
  if (count == x.dim(0)) return x;
  TensorType type = x.type();
  type.shape[0] = count;
  return Apply("view", x, {}, {{"offset", first * (x.elements() / x.dim(0))}},
               {type});
}

Tensor PadRows(Tensor x, int64_t rows) {
  TensorType type = x.type();
  type.shape[0] = rows;
  return Apply("copy", x, {}, {}, {type});
}

Tensor Join(const std::vector<Operand>& parts) {
  if (parts.size() == 1) return parts[0];
  return Concat(parts, 0);
}

class Chunker {
 public:
  Chunker(const Graph& graph, const Head& head, int64_t columns, Fuser& fuser)
      : graph_(graph),
        head_(head),
        fuser_(fuser),
        classes_(graph.type(head.logits->outputs[0]).dim(1)),
        padded_(columns != classes_) {
    At(*head.logits);
    operands_ = fuser.InputsOf(*head.logits);
    for (size_t i = 1; padded_ && i < operands_.size(); ++i) {
      operands_[i] = PadRows(operands_[i], columns);
    }
    targets_ = fuser.As(head.loss->inputs[1], {-1});
    if (head.dlogits != nullptr)
      dloss_ = fuser.As(head.dlogits->inputs[3], {-1});
  }

  void Run(int64_t chunk) {
    const int64_t rows = targets_.elements();
    for (int64_t first = 0; first < rows; first += chunk) {
      AddChunk(first, std::min(chunk, rows - first), /*is_all=*/chunk >= rows);
    }
    if (head_.gives_loss) fuser_.Map(head_.loss->outputs[0], Join(losses_));
    if (head_.dstates != nullptr) {
      fuser_.Map(head_.dstates->outputs[0], Join(dstates_));
    }
    if (head_.dweight != nullptr) Finish(*head_.dweight, dweight_);
    if (head_.dbias != nullptr) Finish(*head_.dbias, dbias_);
  }

 private:
  // All of it is one phase, so the weight is gathered once.
  void At(const Node& node) {
    fuser_.At(node);
    fuser_.builder().metadata().phase =
        graph_.nodes()[head_.anchor].metadata.phase;
  }

  DType TypeOf(const Node& node) const {
    return graph_.type(node.outputs[0]).dtype;
  }

  Tensor Like(const Node& node, const std::vector<Tensor>& inputs,
              DType dtype) {
    At(node);
    return fuser_.builder().AddOne(node.op->name, inputs, node.attributes,
                                   {{dtype}});
  }

  void AddChunk(int64_t first, int64_t count, bool is_all) {
    At(*head_.logits);
    std::vector<Tensor> operands = operands_;
    operands[0] = Rows(operands[0], first, count);
    const DType dtype = TypeOf(*head_.logits);
    const Tensor product = Like(*head_.logits, operands, dtype);
    const Tensor logits =
        head_.cap != nullptr ? Like(*head_.cap, {product}, dtype) : product;
    At(*head_.loss);
    const Tensor targets = Rows(targets_, first, count);
    Attributes classes = head_.loss->attributes;
    classes.Set("classes", padded_ ? classes_ : 0);
    if (head_.dlogits == nullptr) {
      losses_.emplace_back(Apply("cross_entropy", logits, {targets}, classes));
      return;
    }
    std::vector<Tensor> both = fuser_.builder().Add(
        "cross_entropy_both", {logits, targets, Rows(dloss_, first, count)},
        classes);
    both.resize(2);
    const Tensor dlogits = head_.cap != nullptr
                               ? Like(*head_.dcap, {both[0], product}, dtype)
                               : both[0];
    losses_.emplace_back(both[1]);
    if (head_.dbias != nullptr) {
      At(*head_.dbias);
      const Tensor sum = Sum(dlogits, 0);
      dbias_ = dbias_.valid() ? dbias_ + sum : sum;
    }
    if (head_.dstates != nullptr) {
      dstates_.emplace_back(
          Like(*head_.dstates, {dlogits, operands[1]}, TypeOf(*head_.dstates)));
    }
    if (head_.dweight != nullptr) AddToWeight(dlogits, operands[0], is_all);
  }

  void AddToWeight(Tensor dlogits, Tensor states, bool is_all) {
    const Node& node = *head_.dweight;
    const std::vector<Tensor> factors =
        head_.logits->attributes.Bool("transpose_b")
            ? std::vector{dlogits, states}
            : std::vector{states, dlogits};
    At(node);
    const DType dtype = is_all ? TypeOf(node) : DType::kF32;
    if (padded_) {
      // It reads only the classes' columns. So the gradient has the weight's
      // shape, and can go straight into the accumulator.
      dweight_ = dweight_.valid()
                     ? Apply(joined::kWeightGradPlus, dweight_, factors)
                     : Apply(joined::kWeightGrad, dlogits, {states}, {},
                             {{dtype, {classes_, states.dim(1)}}});
      return;
    }
    Attributes adding = node.attributes;
    adding.Set("addend", true);
    dweight_ = dweight_.valid() ? Apply("matmul", dweight_, factors, adding,
                                        {dweight_.type()})
                                : Like(node, factors, dtype);
  }

  // Maps a parameter's gradient to `total`, less any padding.
  void Finish(const Node& node, Tensor total) {
    if (padded_) total = Rows(total, 0, classes_);
    if (total.dtype() != TypeOf(node)) total = Cast(total, TypeOf(node));
    fuser_.Map(node.outputs[0], total);
  }

  const Graph& graph_;
  const Head& head_;
  Fuser& fuser_;
  int64_t classes_;
  bool padded_;
  std::vector<Tensor> operands_;
  Tensor targets_;
  Tensor dloss_;
  // Each chunk's part, and the sums so far.
  std::vector<Operand> losses_;
  std::vector<Operand> dstates_;
  Tensor dweight_;
  Tensor dbias_;
};

}  // namespace

std::optional<Head> Head::Find(const Graph& graph, const Fuser& fuser,
                               int position) {
  const Node& loss = graph.nodes()[position];
  if (!loss.Is(OpCode::kCrossEntropy) || loss.attributes.Int("classes") != 0) {
    return std::nullopt;
  }
  const ValueId logits = loss.inputs[0];
  Head head{.logits = &fuser.Producer(logits),
            .loss = &loss,
            .positions = {fuser.Position(logits), position},
            .anchor = position};
  if (head.logits->Is("soft_cap")) {
    head.cap = head.logits;
    head.logits = &fuser.Producer(head.cap->inputs[0]);
    head.positions.insert(head.positions.begin(),
                          fuser.Position(head.cap->inputs[0]));
  }
  if (!IsLinear(graph, *head.logits) ||
      head.logits->attributes.Bool("transpose_a") ||
      graph.type(head.logits->outputs[0]).dim(1) !=
          graph.type(logits).dim(-1)) {
    return std::nullopt;
  }
  // The gradient, if it is taken, is the one reader of the log-sum-exp.
  std::vector<int> readers = fuser.Readers(loss.outputs[1]);
  if (readers.size() > 1 ||
      (!readers.empty() && !FindGradients(graph, fuser, readers[0], head))) {
    return std::nullopt;
  }
  readers.insert(readers.begin(), position);
  if (fuser.Readers(logits) != readers) return std::nullopt;
  // Only the cap and its gradient may read what it caps.
  if (head.cap != nullptr &&
      fuser.Readers(head.logits->outputs[0]).size() != readers.size()) {
    return std::nullopt;
  }
  return head;
}

ValueList Head::Operands() const {
  ValueList operands = logits->inputs;
  operands.push_back(loss->inputs[1]);
  if (dlogits != nullptr) operands.push_back(dlogits->inputs[3]);
  return operands;
}

ValueList Head::Results() const {
  ValueList results;
  for (const Node* node :
       {gives_loss ? loss : nullptr, dstates, dweight, dbias}) {
    if (node != nullptr) results.push_back(node->outputs[0]);
  }
  return results;
}

std::pair<Head, Head> Head::Split() const {
  const auto gradients = positions.begin() + (cap != nullptr ? 3 : 2);
  Head backward = *this;
  backward.gives_loss = false;
  backward.positions.assign(gradients, positions.end());
  return {{.logits = logits,
           .cap = cap,
           .loss = loss,
           .positions = {positions.begin(), gradients},
           .anchor = gradients[-1]},
          backward};
}

void EmitInChunks(const Graph& graph, const Head& head, int64_t chunk,
                  int64_t columns, Fuser& fuser) {
  Chunker(graph, head, columns, fuser).Run(chunk);
}

}  // namespace shardwright
