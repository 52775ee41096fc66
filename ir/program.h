#ifndef SHARDWRIGHT_IR_PROGRAM_H_
#define SHARDWRIGHT_IR_PROGRAM_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "shardwright/ir/attributes.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/tier.h"
#include "shardwright/ir/type.h"

namespace shardwright {

// Every buffer begins on a multiple of this.
inline constexpr int64_t kBufferAlignment = 256;

// Bytes of one of the rank's arenas.
struct Range {
  int64_t offset = 0;
  int64_t bytes = 0;
  Tier tier = Tier::kDevice;

  int64_t end() const { return offset + bytes; }
};

// An operand or a result, placed.
struct Slot {
  TensorType type;
  int64_t offset = 0;
  // Names the contents, which a reader expects its last writer to have left
  // there. Views and in-place updates keep the name.
  int contents = 0;
  Tier tier = Tier::kDevice;

  Range range() const { return {offset, type.bytes(), tier}; }
};

// It reads its inputs, writes its outputs and workspace, and touches no other
// byte of the arenas.
struct Instruction {
  const OpDef* op = nullptr;
  Attributes attributes;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  Range workspace;
  Metadata metadata;
  // Instructions on other streams that must end before this one begins: for
  // each, its latest launch in this step, if there has been one.
  std::vector<int> waits;

  Aliasing aliasing() const { return AliasingOf(*op, attributes); }
};

// A whole step, the same for every rank. It is launched in order, by sections,
// and all its streams drain before the next step begins.
struct Program {
  std::vector<Instruction> instructions;
  // An arena holds the state, then scratch that no step expects to survive.
  TierBytes state_bytes;
  TierBytes arena_bytes;

  // A run has at least this many micro-steps. It can have more only if
  // has_loop().
  int64_t min_micro_steps() const;
  bool has_loop() const { return Has(Section::kMiddle); }
  bool Has(Section section) const;

  // Calls visit(instruction's index, micro-step) in launch order, until it
  // returns false. The update counts as micro-step 0.
  template <typename Visitor>
  void Walk(int64_t micro_steps, Visitor visit) const;
};

// Where the host keeps a program's inputs and outputs.
struct Staging {
  struct Entry {
    int64_t offset = 0;
    int64_t bytes = 0;  // An input's micro-batches follow each other.
  };

  std::map<std::string, Entry, std::less<>> inputs;
  std::map<std::string, Entry, std::less<>> outputs;
  int64_t bytes = 0;
};

Staging StagingOf(const Program& program, int64_t micro_steps);

template <typename Visitor>
void Program::Walk(int64_t micro_steps, Visitor visit) const {
  const int count = static_cast<int>(instructions.size());
  for (int begin = 0, end = 0; begin < count; begin = end) {
    const Section section = instructions[begin].metadata.section;
    while (end < count && instructions[end].metadata.section == section) ++end;
    int64_t first = section == Section::kLast ? micro_steps - 1 : 0;
    int64_t last = first;
    if (section == Section::kMiddle) {
      first = 1;
      last = micro_steps - 2;
    }
    for (int64_t micro_step = first; micro_step <= last; ++micro_step) {
      for (int index = begin; index < end; ++index) {
        if (!visit(index, micro_step)) return;
      }
    }
  }
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_PROGRAM_H_
