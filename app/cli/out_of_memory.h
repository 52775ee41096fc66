#ifndef SHARDWRIGHT_APP_CLI_OUT_OF_MEMORY_H_
#define SHARDWRIGHT_APP_CLI_OUT_OF_MEMORY_H_

namespace shardwright::cli {

// After this, a thread that runs out of memory ends the process with a message
// and status 1. Nothing unwinds, as that would wait for threads that wait for
// it.
void ReportOutOfMemory();

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_APP_CLI_OUT_OF_MEMORY_H_
