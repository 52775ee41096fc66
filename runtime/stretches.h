#ifndef SHARDWRIGHT_RUNTIME_STRETCHES_H_
#define SHARDWRIGHT_RUNTIME_STRETCHES_H_

#include <vector>

#include "shardwright/ir/program.h"

namespace shardwright {

// Instructions `first` to `last` of a program, which can be launched as one.
struct Stretch {
  int first = 0;
  int last = 0;

  bool operator==(const Stretch&) const = default;
};

// The longest stretches of two or more instructions that follow each other on
// the compute stream, and are the same in every micro-step. Only the first of
// each waits for another stream, and only its last is waited for. So events,
// collectives and the host stay outside.
std::vector<Stretch> FindStretches(const Program& program);

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_STRETCHES_H_
