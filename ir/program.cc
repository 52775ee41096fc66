#include "shardwright/ir/program.h"

#include <algorithm>

#include "shardwright/base/integer.h"
#include "shardwright/ir/op.h"

namespace shardwright {

int64_t Program::min_micro_steps() const { return Has(Section::kLast) ? 2 : 1; }

bool Program::Has(Section section) const {
  return std::ranges::any_of(instructions, [&](const Instruction& instruction) {
    return instruction.metadata.section == section;
  });
}

Staging StagingOf(const Program& program, int64_t micro_steps) {
  Staging staging;
  for (const Instruction& instruction : program.instructions) {
    const bool is_input = instruction.op->code == OpCode::kInput;
    const bool is_sum = instruction.op->code == OpCode::kReport;
    if (!is_input && !is_sum && instruction.op->code != OpCode::kOutput)
      continue;
    const Slot& slot = (is_input ? instruction.outputs : instruction.inputs)[0];
    const Staging::Entry entry{staging.bytes, slot.type.bytes()};
    auto& entries = is_input ? staging.inputs : staging.outputs;
    if (entries.emplace(instruction.attributes.String("name"), entry).second) {
      const bool repeats =
          !is_sum && instruction.metadata.section != Section::kUpdate;
      staging.bytes +=
          RoundUp(entry.bytes * (repeats ? micro_steps : 1), kBufferAlignment);
    }
  }
  return staging;
}

}  // namespace shardwright
