#ifndef SHARDWRIGHT_ENGINE_WEIGHT_SOURCE_H_
#define SHARDWRIGHT_ENGINE_WEIGHT_SOURCE_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "absl/status/status.h"

namespace shardwright {

// Fills `values` with elements `offset` onwards of the row-major parameter
// `name`. The ranks call it at the same time, each for its own parts, in pieces
// of a few MiB. A weight that is quantised is read whole by each process, from
// several threads at once.
using WeightSource = std::function<absl::Status(
    std::string_view name, int64_t offset, std::span<float> values)>;

// Promises that `source` can be read, and gives the same values, for as long as
// the engine lives.
//
// Under mixed precision a frozen weight is stored only in 16 bits, and reading
// or saving it still gives the values that it was loaded with. Where those do
// not fit 16 bits, the engine reads them again from a lasting source. From any
// other it copies them to a scratch file in $TMPDIR.
WeightSource Lasting(WeightSource source);
bool IsLasting(const WeightSource& source);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_WEIGHT_SOURCE_H_
