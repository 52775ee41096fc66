// The passes that group collectives and overlap them with the computation.

#ifndef SHARDWRIGHT_PASSES_SCHEDULE_SCHEDULE_H_
#define SHARDWRIGHT_PASSES_SCHEDULE_SCHEDULE_H_

#include "shardwright/passes/pass.h"

namespace shardwright {

// Launches neighbouring gathers, and neighbouring reductions, as groups of up
// to their caps.
Pass BucketCollectives();

// Starts each gather early enough to meet its first reader, across forward and
// backward and across micro-steps, as far as the gather window allows.
Pass PrefetchGathers();

// Holds each reduction's buffers until it has ended, into the next micro-step
// if need be, so that the computation does not wait to reuse them.
Pass OverlapReductions();

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_SCHEDULE_SCHEDULE_H_
