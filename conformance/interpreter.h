// Runs a graph on any back end, one node at a time, and treats each kernel with
// suspicion. Its operands lie between guard bytes, its outputs and workspace
// start as NaN, and it is an error if any other byte has changed afterwards.
// Device memory is reached only through Stream::Copy.

#ifndef SHARDWRIGHT_CONFORMANCE_INTERPRETER_H_
#define SHARDWRIGHT_CONFORMANCE_INTERPRETER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "shardwright/conformance/array.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/target.h"
#include "shardwright/runtime/device.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright::conformance {

struct Backend {
  Stream* stream = nullptr;
  Device* device = nullptr;
  KernelLibrary* kernels = nullptr;
  // For the ops' workspace rules.
  Target target;
};

struct Placement {
  // Whether tensors are aligned to their element size and no more.
  bool misaligned = false;
  // Output 0 goes over this input, in each op that allows it.
  std::optional<int> reuse;
};

// The device memory of one call.
class GuardedMemory {
 public:
  GuardedMemory(const Backend& backend, bool misaligned)
      : backend_(backend), misaligned_(misaligned) {}

  // Each of these reserves a region, and gives its number. The call may write
  // outputs and workspace.
  int AddInput(const Array& array);
  int AddOutput(const TensorType& type);
  int AddWorkspace(int64_t bytes);
  void AllowWrites(int region) { regions_[region].writable = true; }

  // Copies the regions to the device, calls `launch`, and copies them back.
  absl::Status Run(absl::FunctionRef<absl::Status()> launch);

  // For `launch`.
  std::byte* address(int region) const {
    return device_.get() + regions_[region].offset;
  }
  // For after Run.
  Array Read(int region, const TensorType& type) const {
    return Decode(type, host_.get() + regions_[region].offset);
  }

 private:
  struct Region {
    int64_t offset = 0;
    int64_t bytes = 0;
    bool writable = false;
  };

  int Add(int64_t bytes, int64_t shift, bool writable);
  absl::Status CheckUntouched() const;

  Backend backend_;
  bool misaligned_;
  std::vector<Region> regions_;
  std::vector<std::byte> image_;
  Memory host_;
  Memory device_;
};

// Whether the node's first output may lie over that input.
bool MayReuse(const Graph& graph, const Node& node, int input);

// Gives every value of the graph, by id. `inputs` go to the `input` nodes, in
// order.
absl::StatusOr<Arrays> Interpret(const Backend& backend, const Graph& graph,
                                 const Arrays& inputs,
                                 Placement placement = {});

}  // namespace shardwright::conformance

#endif  // SHARDWRIGHT_CONFORMANCE_INTERPRETER_H_
