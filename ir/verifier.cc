#include "shardwright/ir/verifier.h"

#include <algorithm>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

class Verifier {
 public:
  explicit Verifier(const Graph& graph)
      : graph_(graph), values_(graph.value_count()) {}

  absl::Status Visit(const Node& node, int position) {
    SW_RETURN_IF_ERROR(CheckSection(node.metadata.section));
    for (const ValueId input : node.inputs) {
      SW_RETURN_IF_ERROR(CheckReadable(input, position));
      // A view only names memory. Its readers are checked.
      if (node.aliasing() != Aliasing::kView && IsOverwritten(input)) {
        return Internal("reads %", input, " after it was overwritten");
      }
    }
    SW_RETURN_IF_ERROR(CheckTypes(node));
    return Define(node);
  }

  absl::Status Finish() const {
    if (section_ != Section::kMiddle) return absl::OkStatus();
    return Internal("the graph ends in the middle section");
  }

 private:
  struct Value {
    ValueId viewed = kNoValue;  // The value that it is a view of, or itself.
    Section allocated = Section::kFirst;
    int64_t offset = 0;  // In elements, within `viewed`.
    // The views of it that have been written over, or itself.
    std::vector<ValueId> overwritten;
  };

  bool Overlap(ValueId a, ValueId b) const {
    const auto end = [&](ValueId id) {
      return values_[id].offset + graph_.type(id).elements();
    };
    return values_[a].viewed == values_[b].viewed &&
           values_[a].offset < end(b) && values_[b].offset < end(a);
  }

  bool IsOverwritten(ValueId id) const {
    return std::ranges::any_of(
        values_[values_[id].viewed].overwritten,
        [&](ValueId other) { return Overlap(id, other); });
  }

  absl::Status CheckSection(Section section) {
    if (section < section_ ||
        (section_ == Section::kMiddle && section == Section::kUpdate)) {
      return Internal("section ", Name(section), " cannot follow section ",
                      Name(section_));
    }
    section_ = section;
    return absl::OkStatus();
  }

  absl::Status CheckReadable(ValueId id, int position) const {
    if (id < 0 || id >= graph_.value_count() ||
        graph_.position(id) >= position) {
      return Internal("uses %", id, " before its definition");
    }
    if (values_[id].allocated == Section::kMiddle &&
        section_ != Section::kMiddle) {
      return Internal("reads %", id,
                      " from the middle section, which may never run");
    }
    return absl::OkStatus();
  }

  absl::Status CheckTypes(const Node& node) const {
    Signature signature = SignatureOf(graph_, node);
    if (const absl::Status status = InferTypes(*node.op, signature);
        !status.ok()) {
      return Internal(status.message());
    }
    if (signature.attributes != node.attributes) {
      return Internal("does not have the attributes of its definition");
    }
    if (signature.outputs != graph_.types(node.outputs)) {
      return Internal("does not have the result types of its definition");
    }
    return absl::OkStatus();
  }

  absl::Status Define(const Node& node) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Value& value = values_[node.outputs[i]];
      value = {.viewed = node.outputs[i], .allocated = section_};
      if (node.aliasing() == Aliasing::kView) {
        const Value& whole = values_[node.inputs[0]];
        value = {whole.viewed, whole.allocated, whole.offset};
        value.offset += ViewOffset(node);
      } else if (node.aliasing() == Aliasing::kCarries) {
        if (section_ != Section::kMiddle ||
            values_[node.inputs[0]].allocated != Section::kFirst) {
          return Internal(
              "must be in the middle section, with a value of the first");
        }
        const Value& next = values_[node.inputs[1]];
        value = {next.viewed, Section::kFirst, next.offset};
      } else if (node.aliasing() == Aliasing::kOverwrites) {
        const ValueId target = values_[node.inputs[i]].viewed;
        for (size_t j = 0; j < node.inputs.size(); ++j) {
          if (j != i && Overlap(node.inputs[j], node.inputs[i])) {
            return Internal("overwrites %", node.inputs[i], " while it reads %",
                            node.inputs[j]);
          }
        }
        values_[target].overwritten.push_back(node.inputs[i]);
        value.allocated = values_[target].allocated;
      }
    }
    return absl::OkStatus();
  }

  const Graph& graph_;
  std::vector<Value> values_;
  Section section_ = Section::kFirst;
};

}  // namespace

absl::Status VerifyGraph(const Graph& graph) {
  Verifier verifier(graph);
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    if (node.op == nullptr) return Internal("node ", position, " has no op");
    if (const absl::Status status = verifier.Visit(node, position);
        !status.ok()) {
      return WithContext(status, Describe(node));
    }
  }
  return verifier.Finish();
}

}  // namespace shardwright
