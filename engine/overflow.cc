#include "shardwright/engine/overflow.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/collectives.h"
#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

std::string DescribeResult(const Instruction& instruction, const Slot& slot) {
  const std::string type = ToString(slot.type);
  if (instruction.op->code == OpCode::kInput) {
    return absl::StrCat("the input '", instruction.attributes.String("name"),
                        "', ", type);
  }
  const Metadata& metadata = instruction.metadata;
  return absl::StrCat(
      "the ", type, " result of ", instruction.op->name,
      metadata.module.empty() ? "" : " in " + metadata.module.str(),
      ", in the ", metadata.phase == Phase::kBackward ? "backward" : "forward",
      " pass",
      metadata.location.empty() ? "" : " (" + metadata.location.str() + ")");
}

}  // namespace

absl::Status OverflowFinder::Inspect(const Instruction& instruction) {
  const int64_t order = seen_++;
  const OpDef& op = *instruction.op;
  if (!found_.description.empty() ||
      instruction.metadata.section == Section::kUpdate) {
    return absl::OkStatus();
  }
  const bool inherits = std::ranges::any_of(
      instruction.inputs,
      [&](const Slot& slot) { return masks_.contains(slot.contents); });
  const bool may_mask = inherits || op.code == OpCode::kFill;
  // Copies and gathers make no new number.
  const bool computes = op.kind == OpKind::kKernel ||
                        op.code == OpCode::kInput ||
                        (op.kind == OpKind::kCollective &&
                         KindOf(op) != CollectiveKind::kAllGather);
  for (const Slot& slot : instruction.outputs) {
    if (!IsFloat(slot.type.dtype)) continue;
    if (!computes) {
      if (inherits) masks_.insert(slot.contents);
      continue;
    }
    SW_ASSIGN_OR_RETURN(const Worst worst, Scan(slot));
    if (worst == Worst::kInfinite && may_mask) {
      masks_.insert(slot.contents);
    } else if (worst != Worst::kFinite) {
      found_ = {order, DescribeResult(instruction, slot)};
      break;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<OverflowFinder::Worst> OverflowFinder::Scan(
    const Slot& slot) const {
  constexpr int64_t kPiece = 1 << 20;
  const DType dtype = slot.type.dtype;
  const int64_t elements = slot.type.elements();
  std::vector<float> values;
  std::vector<uint16_t> halves;
  Worst worst = Worst::kFinite;
  for (int64_t done = 0; done < elements; done += kPiece) {
    const int64_t count = std::min(kPiece, elements - done);
    values.resize(count);
    halves.resize(IsNarrow(dtype) ? count : 0);
    SW_RETURN_IF_ERROR(rank_.arenas->Read(
        {slot.offset + (done * SizeOf(dtype)), count * SizeOf(dtype),
         slot.tier},
        halves.empty() ? static_cast<void*>(values.data()) : halves.data(),
        rank_.stream(StreamId::kCompute)));
    std::ranges::transform(halves, values.begin(), [dtype](uint16_t bits) {
      return Widen(dtype, bits);
    });
    for (const float value : values) {
      if (std::isnan(value)) return Worst::kNan;
      if (std::isinf(value)) worst = Worst::kInfinite;
    }
  }
  return worst;
}

}  // namespace shardwright
