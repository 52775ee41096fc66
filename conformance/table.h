// The op case table. Each op, and each fused form of it, has an entry: some
// cases, and a naive reference in double that shares no code with any kernel.
// harness.h derives every check from those. The entries are in cases/, by
// family.

#ifndef SHARDWRIGHT_CONFORMANCE_TABLE_H_
#define SHARDWRIGHT_CONFORMANCE_TABLE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "shardwright/conformance/array.h"
#include "shardwright/ir/attributes.h"
#include "shardwright/ir/target.h"
#include "shardwright/ir/tensor.h"

namespace shardwright::conformance {

// How to make one operand.
struct Input {
  Shape shape;
  // Empty for the type under test.
  std::optional<DType> dtype;
  // It is uniform in [low, high), or else repeats `values`.
  double low = -2;
  double high = 2;
  std::vector<double> values;
};

struct Case {
  std::vector<Input> inputs;
  Attributes attributes;
  // The shape and type of the result, for an op that declares them.
  Input result;
  // Crosses tile and thread boundaries, and is too slow for an emulator.
  bool large = false;
  // False where a corner or a special value defeats finite differences.
  bool smooth = true;
  // How many results are declared to be like `result`.
  int results = 1;
};

// What a reference works on. `out` comes with its types, and zeroed.
struct Call {
  Arrays in;
  Arrays out;
  Attributes attributes;
};

using Reference = std::function<void(Call&)>;

struct Entry {
  // An op, or the function that `build` calls.
  std::string name;
  Reference reference;
  std::vector<Case> cases;
  std::vector<DType> dtypes = {DType::kF32, DType::kBF16, DType::kF16};
  // Whether results must equal the rounded reference.
  bool exact = false;
  // Replaces inputs that must be the results of an earlier op.
  Reference prepare;
  // Whether no gradient flows to an element of an input.
  std::function<bool(const Call&, int input, int64_t index)> is_constant;
  // For a function of ir/functions.h that is made of several ops.
  std::function<Tensor(const std::vector<Tensor>&, const Attributes&)> build;
  // For a fused op that rounds between its parts, as those would.
  bool rounds_within = false;
  // Gives, for each result, the total magnitude of the terms that a GPU's
  // kernel may round to 16 bits before it adds them. The result may be off by
  // those roundings too.
  Reference rounded_on_gpu;
  // The same for the CPU's kernel.
  Reference rounded_on_cpu;
  // False for a fused form of an op whose plain form has a gradient rule.
  bool differentiable = true;
  // For a fused form that only a CUDA target is given.
  bool cuda_only = false;
  // Whether only a GPU with fp8 can run it.
  bool needs_fp8 = false;
  // Whether a GPU's kernel refuses tensors that are not aligned to 16 bytes.
  bool needs_alignment = false;
};

using Table = std::vector<Entry>;

const Table& OpTable();
// The entries that `target` can run.
Table OpTableFor(const Target& target);

}  // namespace shardwright::conformance

#endif  // SHARDWRIGHT_CONFORMANCE_TABLE_H_
