// Trains the models of fixture/ and compares the run with PyTorch's, which
// make_fixture.py recorded. The working folder must be the repository's root,
// as it is under Bazel.

#ifndef SHARDWRIGHT_TESTS_PARITY_PARITY_H_
#define SHARDWRIGHT_TESTS_PARITY_PARITY_H_

#include <cstdint>

#include "shardwright/engine/options.h"
#include "shardwright/ir/target.h"
#include "shardwright/ir/type.h"
#include "shardwright/tests/parity/cases.h"

namespace shardwright::parity {

// The samples in each of the first four steps. The fifth and last has 5.
inline constexpr int64_t kBatch = 12;

// What must not change the result.
struct Layout {
  DeviceKind device = DeviceKind::kCpu;
  DType compute = DType::kF32;
  int ranks = 1;
  int stage = 0;
  int64_t micro = kBatch;
  bool frugal = false;  // Recomputes and offloads all that it can.
  bool fuses = true;
  // These are for a layout that is not frugal.
  bool recomputes = false;
  // With ample memory `auto` offloads nothing too, but takes longer to plan.
  EngineOptions::Offload offload = EngineOptions::Offload::None();
  bool sliced = false;  // Runs token-wise parts in slices of the sequence.
  Degrees degrees;
};

// The options that a layout sets.
EngineOptions OptionsOf(const Layout& layout);

// Relative to PyTorch in fp32.
struct Errors {
  double loss = 0;       // At the worst step.
  double grad_norm = 0;  // At the worst step.
  double update = 0;     // In L2, of the worst tensor's change over the run.
};

// Runs `test` and checks, with Catch2, each step and each tensor. In fp32 the
// limits are 1e-4, 1e-4 and 1e-3. In bf16 each is three times the worst error
// that PyTorch itself makes on the case when it computes in bf16 with fp32
// masters: rounding in other places gives another error of about the same size.
// fp16 has three more bits, so its limits are an eighth of those, except with
// experts. An adapter runs in fp32, and its updates too are held to 1e-4.
//
// Muon iterates in bf16 whatever the model computes in. Its limits in fp32 come
// from how far PyTorch's runs lie apart when only those roundings differ: 1.5
// times that for an update, and 3 times for the scalars, which vary more.
Errors Check(const Case& test, const Layout& layout);

}  // namespace shardwright::parity

#endif  // SHARDWRIGHT_TESTS_PARITY_PARITY_H_
