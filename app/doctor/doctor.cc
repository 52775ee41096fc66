#include "shardwright/app/doctor/doctor.h"

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/base/version.h"
#include "shardwright/comm/mpi/mpi_job.h"
#include "shardwright/conformance/harness.h"
#include "shardwright/engine/run_setup.h"
#include "shardwright/platform/platform.h"

namespace shardwright {
namespace {

void Show(std::string_view subject, std::string_view text, std::ostream& out) {
  out << absl::StrFormat("%-13s%s\n", subject, text) << std::flush;
}

std::vector<Finding> Survey() {
  std::vector<Finding> findings = {{"Shardwright", std::string(kVersion)}};
  for (const DeviceKind kind : {DeviceKind::kCpu, DeviceKind::kCuda}) {
    const Platform* platform = FindPlatform(kind);
    if (platform == nullptr) {
      findings.push_back(
          {"CUDA", Invalid("this program was built without CUDA")});
      continue;
    }
    for (Finding& finding : platform->Survey())
      findings.push_back(std::move(finding));
  }
  findings.push_back({"MPI", mpi::LocateLibrary()});
  return findings;
}

// One rank of a kind of device, and a stream on it.
struct Patient {
  static absl::StatusOr<Patient> Open(DeviceKind kind) {
    SW_ASSIGN_OR_RETURN(const Platform* platform, RequirePlatform(kind));
    SW_ASSIGN_OR_RETURN(const Machine machine,
                        platform->Describe(/*ranks=*/1, std::nullopt));
    Patient patient{machine.target};
    SW_ASSIGN_OR_RETURN(
        patient.ranks,
        platform->Open(machine.target, Seconds(EngineOptions().timeout)));
    SW_ASSIGN_OR_RETURN(patient.stream, patient.ranks[0].device->CreateStream(
                                            StreamKind::kCompute));
    return patient;
  }

  conformance::Backend backend() const {
    return {stream.get(), ranks[0].device.get(), ranks[0].kernels.get(),
            target};
  }

  Target target;
  std::vector<Backend> ranks;
  std::unique_ptr<Stream> stream;
};

}  // namespace

absl::Status RunDoctor(const DoctorOptions& options, std::ostream& out) {
  for (const auto& [subject, found] : Survey()) {
    Show(subject,
         found.ok() ? *found : absl::StrCat("none: ", found.status().message()),
         out);
  }

  SW_ASSIGN_OR_RETURN(const Patient cpu, Patient::Open(DeviceKind::kCpu));
  std::optional<Patient> gpu;
  if (ChooseDevice({.device = options.device}) == DeviceKind::kCuda) {
    SW_ASSIGN_OR_RETURN(gpu, Patient::Open(DeviceKind::kCuda));
  }
  const auto sizes =
      options.quick ? conformance::Sizes::kSmall : conformance::Sizes::kAll;
  const conformance::Table table =
      conformance::OpTableFor(gpu ? gpu->target : cpu.target);
  Show("Kernels",
       gpu ? "GPU 0 against the CPU" : "the CPU against references in double",
       out);
  int failures = 0;
  for (const conformance::Entry& entry : table) {
    const absl::Status status =
        gpu ? CheckAgreement(gpu->backend(), cpu.backend(), entry, sizes)
            : CheckForward(cpu.backend(), entry, sizes);
    if (status.ok()) continue;
    ++failures;
    Show("  failed", status.message(), out);
  }
  Show("",
       absl::StrCat(std::ssize(table) - failures, " of ", table.size(),
                    " checks passed"),
       out);
  if (failures == 0) return absl::OkStatus();
  return Internal(
      "some kernels fail on this machine, so do not trust training on it");
}

}  // namespace shardwright
