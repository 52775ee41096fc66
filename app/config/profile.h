// Machine profiles as YAML files. docs/planning.md describes the keys.

#ifndef SHARDWRIGHT_APP_CONFIG_PROFILE_H_
#define SHARDWRIGHT_APP_CONFIG_PROFILE_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/passes/machine.h"

namespace shardwright {

// A profile gives every key but host_memory_rate, architecture, card and
// kernels, or else names a built-in `base` and gives what differs from that.
// The absolute `path` becomes the profile's name.
absl::StatusOr<MachineProfile> LoadProfile(const std::string& path);

// A file that loads as the same profile. Each key has a comment: its note if
// `notes` has one, and otherwise its meaning.
std::string ToYaml(const MachineProfile& profile,
                   const std::map<std::string, std::string>& notes = {});

}  // namespace shardwright

#endif  // SHARDWRIGHT_APP_CONFIG_PROFILE_H_
