// The checks that an entry of the op case table drives. Each runs every case in
// every type, and returns the first failure with its op, shapes and element.

#ifndef SHARDWRIGHT_CONFORMANCE_HARNESS_H_
#define SHARDWRIGHT_CONFORMANCE_HARNESS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "shardwright/conformance/interpreter.h"
#include "shardwright/conformance/table.h"

namespace shardwright::conformance {

enum class Sizes : uint8_t { kSmall, kAll };

// Results match the reference, with aligned and with misaligned tensors. Every
// in-place form gives the same bits, and on the CPU so does every alignment.
absl::Status CheckForward(const Backend& backend, const Entry& entry,
                          Sizes sizes);

// The gradient rule, run on the back end, matches central differences of the
// reference. It takes the small, smooth cases of what can be differentiated.
absl::Status CheckGradient(const Backend& backend, const Entry& entry);

// Two back ends give the same results, as nearly as each must match the
// reference. If `other` has no kernel for the entry, the reference stands in.
absl::Status CheckAgreement(const Backend& backend, const Backend& other,
                            const Entry& entry, Sizes sizes);

// KernelLibrary::Sum adds in order and in fp32, into new memory or a term.
absl::Status CheckSum(const Backend& backend, Sizes sizes);

}  // namespace shardwright::conformance

#endif  // SHARDWRIGHT_CONFORMANCE_HARNESS_H_
