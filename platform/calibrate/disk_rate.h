#ifndef SHARDWRIGHT_PLATFORM_CALIBRATE_DISK_RATE_H_
#define SHARDWRIGHT_PLATFORM_CALIBRATE_DISK_RATE_H_

#include <string>

#include "absl/status/statusor.h"

namespace shardwright {

struct DiskRate {
  double rate = 0;     // Bytes a second, over writing and reading back.
  std::string caveat;  // A sentence, if the folder is not on a real disk.
};

// Times a scratch file in `folder`, used as a run uses it, and leaves nothing
// there. Errors call the folder --disk.
absl::StatusOr<DiskRate> MeasureDisk(const std::string& folder);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLATFORM_CALIBRATE_DISK_RATE_H_
