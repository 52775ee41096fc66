#include "shardwright/runtime/stretches.h"

#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

bool StaysOnDevice(const Instruction& instruction) {
  return instruction.metadata.stream == StreamId::kCompute &&
         (instruction.op->kind == OpKind::kKernel ||
          instruction.op->code == OpCode::kCopy ||
          instruction.op->code == OpCode::kOwnPart ||
          instruction.op->code == OpCode::kPoison);
}

}  // namespace

std::vector<Stretch> FindStretches(const Program& program) {
  const std::vector<Instruction>& all = program.instructions;
  const int count = static_cast<int>(all.size());
  std::vector<bool> awaited(count);
  for (const Instruction& instruction : all) {
    for (const int wait : instruction.waits) awaited[wait] = true;
  }
  const auto continues = [&](int last) {
    const Instruction& next = all[last + 1];
    return StaysOnDevice(all[last]) && StaysOnDevice(next) && !awaited[last] &&
           next.waits.empty() &&
           next.metadata.section == all[last].metadata.section;
  };
  std::vector<Stretch> stretches;
  for (int first = 0, last = 0; first < count; first = ++last) {
    while (last + 1 < count && continues(last)) ++last;
    if (last > first) stretches.push_back({first, last});
  }
  return stretches;
}

}  // namespace shardwright
