#include "shardwright/ir/builder.h"

#include <utility>

#include "shardwright/base/call_site.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/op.h"

namespace shardwright {

namespace {

std::string_view WhyUnusable(Tensor operand) {
  if (operand.expired()) {
    return "was kept from an earlier call of the model, which is traced "
           "several times; make it anew in each call";
  }
  return operand.valid() ? "belongs to another graph" : "is an empty Tensor";
}

}  // namespace

std::vector<Tensor> GraphBuilder::Add(std::string_view op,
                                      const std::vector<Tensor>& inputs,
                                      Attributes attributes,
                                      std::vector<TensorType> declared) {
  if (!status_.ok()) return {};
  Node node{.op = FindOp(op), .metadata = metadata_};
  if (node.op == nullptr) {
    Fail(op, "there is no such op");
    return {};
  }
  for (const Tensor& input : inputs) {
    if (!input.valid() || input.builder() != this) {
      Fail(op, absl::StrCat("operand ", node.inputs.size(), " ",
                            WhyUnusable(input)));
      return {};
    }
    node.inputs.push_back(input.id());
  }
  Signature signature{graph_.types(node.inputs), std::move(declared),
                      std::move(attributes)};
  if (const absl::Status status = InferTypes(*node.op, signature);
      !status.ok()) {
    Fail(op, status.message());
    return {};
  }
  node.attributes = std::move(signature.attributes);

  std::vector<Tensor> outputs;
  for (const ValueId id :
       graph_.Append(std::move(node), signature.outputs).outputs) {
    outputs.emplace_back(this, id);
  }
  return outputs;
}

Tensor GraphBuilder::AddOne(std::string_view op,
                            const std::vector<Tensor>& inputs,
                            Attributes attributes,
                            std::vector<TensorType> declared) {
  const std::vector<Tensor> outputs =
      Add(op, inputs, std::move(attributes), std::move(declared));
  return outputs.empty() ? Tensor(this, kNoValue) : outputs.front();
}

const Node& GraphBuilder::AddLike(Node node, ValueList inputs,
                                  const Graph& source) {
  node.inputs = std::move(inputs);
  return graph_.AppendLike(std::move(node), source);
}

Tensor GraphBuilder::Named(std::string_view op, std::string_view name,
                           const TensorType& type, Attributes attributes) {
  const auto [entry, is_new] = named_.try_emplace(absl::StrCat(op, " ", name));
  Tensor& tensor = entry->second;
  if (is_new) {
    attributes.Set("name", std::string(name));
    tensor = AddOne(op, {}, std::move(attributes), {type});
  } else if (tensor.type() != type) {
    Fail(op, absl::StrCat("'", name, "' is both ", ToString(tensor.type()),
                          " and ", ToString(type)));
  }
  return tensor;
}

Tensor GraphBuilder::Input(std::string_view name, const TensorType& type) {
  return Named("input", name, type, {});
}

Tensor GraphBuilder::Parameter(std::string_view name, const Shape& shape,
                               std::string_view block, bool trainable) {
  return Named("parameter", name, {DType::kF32, shape},
               {{"block", std::string(block)}, {"trainable", trainable}});
}

void GraphBuilder::Report(std::string_view name, Tensor value) {
  Add("report", {value}, {{"name", std::string(name)}});
}

void GraphBuilder::Fail(std::string_view op, std::string_view message) {
  if (status_.ok()) status_ = Invalid(Describe(op, metadata_), ": ", message);
}

void GraphBuilder::Locate(const std::source_location& location) {
  if (pinned_) return;
  metadata_.location = ToString(location);
}

absl::StatusOr<Graph> GraphBuilder::Finish() {
  SW_RETURN_IF_ERROR(status_);
  return std::move(graph_);
}

Tensor Apply(std::string_view op, const Operand& first,
             const std::vector<Tensor>& rest, Attributes attributes,
             std::vector<TensorType> declared) {
  std::vector<Tensor> inputs = {first};
  inputs.insert(inputs.end(), rest.begin(), rest.end());
  for (const Tensor& input : inputs) {
    if (GraphBuilder* builder = input.builder()) {
      builder->Locate(first.location());
      return builder->AddOne(op, inputs, std::move(attributes),
                             std::move(declared));
    }
  }
  // An expired operand is reported where its result first meets a live graph.
  return inputs.front();
}

Tensor Fail(const Operand& x, std::string_view op, std::string_view message) {
  if (GraphBuilder* builder = x.builder()) {
    builder->Locate(x.location());
    builder->Fail(op, message);
  }
  return x.expired() ? static_cast<const Tensor&>(x)
                     : Tensor(x.builder(), kNoValue);
}

}  // namespace shardwright
