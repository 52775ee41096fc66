#include "shardwright/conformance/interpreter.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/op.h"
#include "shardwright/kernels/catalog/catalog.h"

namespace shardwright::conformance {
namespace {

constexpr int64_t kGuardBytes = 256;
// A NaN as bf16, as f16 and, twice over, as f32, so a stray read shows too.
constexpr uint16_t kFiller = 0xffa5;

absl::StatusOr<Arrays> RunKernel(const Backend& backend, const Graph& graph,
                                 const Node& node, const Arrays& values,
                                 Placement placement) {
  const Signature signature = SignatureOf(graph, node);
  GuardedMemory memory(backend, placement.misaligned);
  std::vector<int> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) {
    inputs.push_back(memory.AddInput(values[id]));
  }
  std::vector<int> outputs;
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    if (node.aliasing() == Aliasing::kOverwrites) {
      outputs.push_back(inputs[i]);
    } else if (i == 0 && placement.reuse &&
               MayReuse(graph, node, *placement.reuse)) {
      outputs.push_back(inputs[*placement.reuse]);
    } else {
      outputs.push_back(memory.AddOutput(signature.outputs[i]));
    }
    memory.AllowWrites(outputs.back());
  }
  const int64_t bytes =
      catalog::ChooseKernel(*node.op, signature, backend.target)
          .workspace_bytes;
  const int workspace = memory.AddWorkspace(bytes);

  const auto buffers = [&](const Types& types,
                           const std::vector<int>& regions) {
    std::vector<Buffer> list(types.size());
    for (size_t i = 0; i < types.size(); ++i) {
      list[i] = {types[i], memory.address(regions[i])};
    }
    return list;
  };
  Kernel kernel;
  SW_RETURN_IF_ERROR(memory.Run([&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(
        kernel,
        backend.kernels->Bind({.op = node.op->name,
                               .attributes = node.attributes,
                               .inputs = buffers(signature.inputs, inputs),
                               .outputs = buffers(signature.outputs, outputs),
                               .workspace = {memory.address(workspace),
                                             static_cast<size_t>(bytes)},
                               .stream = backend.stream}));
    return kernel();
  }));

  Arrays results(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    results[i] = memory.Read(outputs[i], signature.outputs[i]);
  }
  return results;
}

Array View(const Array& whole, const TensorType& type, const Node& node) {
  const auto start =
      whole.values.begin() +
      (node.Is(OpCode::kView) ? node.attributes.Int("offset") : 0);
  return {type, {start, start + type.elements()}};
}

}  // namespace

int GuardedMemory::Add(int64_t bytes, int64_t shift, bool writable) {
  const int64_t start = std::ssize(image_);
  const int64_t offset = start + kGuardBytes + (misaligned_ ? shift : 0);
  const int64_t end =
      RoundUp(offset + bytes + kGuardBytes, kAllocationAlignment);
  image_.resize(end);
  std::fill_n(reinterpret_cast<uint16_t*>(image_.data() + start),
              (end - start) / 2, kFiller);
  regions_.push_back({offset, bytes, writable});
  return static_cast<int>(regions_.size()) - 1;
}

int GuardedMemory::AddInput(const Array& array) {
  const int region = Add(array.type.bytes(), SizeOf(array.type.dtype), false);
  Encode(array, image_.data() + regions_[region].offset);
  return region;
}

int GuardedMemory::AddOutput(const TensorType& type) {
  return Add(type.bytes(), 3 * SizeOf(type.dtype), true);
}

int GuardedMemory::AddWorkspace(int64_t bytes) { return Add(bytes, 0, true); }

absl::Status GuardedMemory::Run(absl::FunctionRef<absl::Status()> launch) {
  const int64_t bytes = std::ssize(image_);
  Stream& stream = *backend_.stream;
  SW_ASSIGN_OR_RETURN(host_,
                      backend_.device->Allocate(bytes, MemoryKind::kHost));
  SW_ASSIGN_OR_RETURN(device_,
                      backend_.device->Allocate(bytes, MemoryKind::kDevice));
  std::memcpy(host_.get(), image_.data(), bytes);
  // The stream drains even after a failure, before its memory goes.
  absl::Status status = stream.Copy(device_.get(), host_.get(), bytes);
  if (status.ok()) status = launch();
  status.Update(stream.Copy(host_.get(), device_.get(), bytes));
  status.Update(stream.Synchronize());
  return status.ok() ? CheckUntouched() : status;
}

absl::Status GuardedMemory::CheckUntouched() const {
  const auto changed = [&](int64_t begin, int64_t end) {
    return std::memcmp(host_.get() + begin, image_.data() + begin,
                       end - begin) != 0;
  };
  for (size_t i = 0; i < regions_.size(); ++i) {
    const auto [offset, bytes, writable] = regions_[i];
    const int64_t end = offset + bytes;
    if (changed(offset - kGuardBytes, offset) ||
        changed(end, end + kGuardBytes)) {
      return Internal("wrote outside region ", i,
                      " (inputs come first, then outputs, then the workspace)");
    }
    if (!writable && changed(offset, end)) return Internal("changed input ", i);
  }
  return absl::OkStatus();
}

bool MayReuse(const Graph& graph, const Node& node, int input) {
  if (node.aliasing() != Aliasing::kMayReuse ||
      input >= node.op->reusable_inputs) {
    return false;
  }
  const TensorType& from = graph.type(node.inputs[input]);
  const TensorType& to = graph.type(node.outputs[0]);
  return from.dtype == to.dtype && from.elements() == to.elements();
}

absl::StatusOr<Arrays> Interpret(const Backend& backend, const Graph& graph,
                                 const Arrays& inputs, Placement placement) {
  Arrays values;
  auto next_input = inputs.begin();
  for (const Node& node : graph.nodes()) {
    if (node.Is(OpCode::kInput)) {
      values.push_back(*next_input++);
    } else if (node.aliasing() == Aliasing::kView) {
      values.push_back(
          View(values[node.inputs[0]], graph.type(node.outputs[0]), node));
    } else {
      auto results = RunKernel(backend, graph, node, values, placement);
      SW_RETURN_IF_ERROR(WithContext(results.status(), node.op->name));
      for (Array& result : *results) values.push_back(std::move(result));
    }
  }
  return values;
}

}  // namespace shardwright::conformance
