#ifndef SHARDWRIGHT_IR_RACE_VERIFIER_H_
#define SHARDWRIGHT_IR_RACE_VERIFIER_H_

#include "absl/status/status.h"
#include "shardwright/ir/program.h"

namespace shardwright {

// Proves from a program's ranges, streams and waits alone that:
// - every access lies in the arena;
// - of two accesses to one byte, one of them a write, the first ends before the
//   second begins, within and across replays of the middle section;
// - every read of scratch finds what it expects, written in the same step;
// - an instruction's own ranges overlap only as its op allows.
//
// It is the check on buffer assignment and event derivation, so it shares no
// code with them.
absl::Status VerifyProgram(const Program& program);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_RACE_VERIFIER_H_
