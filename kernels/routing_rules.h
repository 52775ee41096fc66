// How the kernels of every device rank a router's scores, and how they read ids
// and offsets that may hold anything. ir/ops/routing.cc and
// ir/ops/grouped_matmul.cc have the contracts.

#ifndef SHARDWRIGHT_KERNELS_ROUTING_RULES_H_
#define SHARDWRIGHT_KERNELS_ROUTING_RULES_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "shardwright/base/host_device.h"
#include "shardwright/ir/limits.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright {

// The operand that gives each choice a row.
struct Slots {
  explicit Slots(const Buffer& buffer)
      : row(buffer.As<int32_t>()),
        choices(buffer.type.elements()),
        per_token(buffer.type.dim(-1)) {}

  SW_HOST_DEVICE bool InRange(int64_t choice) const {
    return row[choice] >= 0 && row[choice] < choices;
  }
  // What stands for the row of a choice that is not in range.
  SW_HOST_DEVICE float Absent(int64_t choice) const {
    return row[choice] == kNoSlot ? 0 : NAN;
  }

  const int32_t* row;
  int64_t choices;
  int64_t per_token;
};

// Gives each element of select_ids.
class IdSelector {
 public:
  explicit IdSelector(const KernelCall& call)
      : ids_(call.inputs[0].As<int32_t>()),
        first_(call.inputs[1].As<int32_t>()),
        last_(first_ + call.inputs[1].type.elements() - 1),
        other_(static_cast<int32_t>(call.attributes.Int("other"))),
        rebase_(call.attributes.Bool("rebase")) {}

  SW_HOST_DEVICE int32_t operator[](int64_t index) const {
    const int32_t id = ids_[index];
    if (id < 0) return id;
    if (id < *first_ || id >= *last_) return other_;
    return rebase_ ? id - *first_ : id;
  }

 private:
  const int32_t* ids_;
  const int32_t* first_;
  const int32_t* last_;
  int32_t other_;
  bool rebase_;
};

// An element of a row of top_k.
struct Candidate {
  float value = 0;
  int32_t id = -1;  // -1 for none.
};

// A total order, whatever the values are.
SW_HOST_DEVICE inline bool Outranks(const Candidate& a, const Candidate& b) {
  if (a.value > b.value) return true;
  if (a.value < b.value) return false;
  const bool is_nan = std::isnan(a.value);
  return is_nan == std::isnan(b.value) ? a.id < b.id : is_nan;
}

// Of value(0) to value(count - 1), the one that ranks next after `previous`, or
// first if that is none.
template <typename Value>
SW_HOST_DEVICE Candidate NextInRank(const Candidate& previous, int64_t count,
                                    const Value& value) {
  Candidate best;
  for (int32_t id = 0; id < count; ++id) {
    const Candidate candidate = {value(id), id};
    if (previous.id >= 0 && !Outranks(previous, candidate)) continue;
    if (best.id < 0 || Outranks(candidate, best)) best = candidate;
  }
  return best;
}

constexpr int64_t NearestGroup(int64_t id, int64_t groups) {
  return std::clamp<int64_t>(id, 0, groups - 1);
}

struct GroupRows {
  int64_t first = 0;
  int64_t count = 0;
};

// A group's part of a matrix of `rows` rows. It always lies inside the matrix.
constexpr GroupRows RowsOfGroup(const int32_t* offsets, int64_t group,
                                int64_t rows) {
  const int64_t first = std::clamp<int64_t>(offsets[group], 0, rows);
  return {first, std::clamp<int64_t>(offsets[group + 1], first, rows) - first};
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_KERNELS_ROUTING_RULES_H_
