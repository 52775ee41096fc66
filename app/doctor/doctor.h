#ifndef SHARDWRIGHT_APP_DOCTOR_DOCTOR_H_
#define SHARDWRIGHT_APP_DOCTOR_DOCTOR_H_

#include <optional>
#include <ostream>

#include "absl/status/status.h"
#include "shardwright/ir/target.h"

namespace shardwright {

struct DoctorOptions {
  // This is the device whose kernels are checked. If it is empty, a GPU is
  // taken where there is one.
  std::optional<DeviceKind> device;
  bool quick = false;  // Leaves out the large cases.
};

// Lists the devices and libraries, and then checks every kernel: the first
// GPU's against the CPU's, or the CPU's against plain references. Something
// that is missing is no error, but a kernel that fails is.
absl::Status RunDoctor(const DoctorOptions& options, std::ostream& out);

}  // namespace shardwright

#endif  // SHARDWRIGHT_APP_DOCTOR_DOCTOR_H_
