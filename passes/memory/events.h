#ifndef SHARDWRIGHT_PASSES_MEMORY_EVENTS_H_
#define SHARDWRIGHT_PASSES_MEMORY_EVENTS_H_

#include "shardwright/ir/program.h"

namespace shardwright {

// Adds the waits that make the streams compute what one thread would in launch
// order, for any number of micro-steps. They follow from the instructions' byte
// ranges alone. A wait that earlier ones imply is left out.
void DeriveEvents(Program& program);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_MEMORY_EVENTS_H_
