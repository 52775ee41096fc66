#ifndef SHARDWRIGHT_PLATFORM_CALIBRATE_CALIBRATE_H_
#define SHARDWRIGHT_PLATFORM_CALIBRATE_CALIBRATE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/ir/target.h"
#include "shardwright/passes/machine.h"
#include "shardwright/platform/platform.h"

namespace shardwright {

struct Calibration {
  MachineProfile profile;
  // A note for a field such as "between_nodes.rate". It says why the field has
  // its built-in value, or qualifies the measured one.
  std::map<std::string, std::string> notes;
};

// The sizes that the kernels are timed at.
struct Workload {
  int64_t tokens = 0;
  int64_t width = 0;
  int64_t arena_bytes = 0;  // Per rank.
};

// Measures this machine, in a few seconds, with the kernels and communicator
// that training uses and with every core or GPU busy. The rates are not peaks:
// they are the ones with which CostModel predicts the times that were measured.
//
// `built_in` gives what cannot be measured. The default workload is a layer of
// the size that such a device trains. The disk is measured only if
// there is a `disk_folder`.
absl::StatusOr<Calibration> Calibrate(const Machine& machine,
                                      const MachineProfile& built_in,
                                      const std::string& disk_folder = "",
                                      std::optional<Workload> workload = {});

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLATFORM_CALIBRATE_CALIBRATE_H_
