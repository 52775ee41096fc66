#ifndef SHARDWRIGHT_COMM_RENDEZVOUS_H_
#define SHARDWRIGHT_COMM_RENDEZVOUS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "shardwright/comm/deadline.h"
#include "shardwright/comm/launcher.h"

namespace shardwright {

// Gives each of a launcher's processes what rank 0 passed, through files in a
// folder that all of them see. It creates the folder, and leaves no file.
//
// The files are named for the launch, but torchrun may give two launches one
// name. So each rank asks with a random word, and takes only an answer that
// repeats it, never one that a killed launch left.
absl::StatusOr<std::string> PassThroughFolder(const Launcher& launcher,
                                              const std::string& folder,
                                              std::string_view message,
                                              Seconds timeout);

}  // namespace shardwright

#endif  // SHARDWRIGHT_COMM_RENDEZVOUS_H_
