// Each memory-bound op moves little more than its operands and results. With
// the argument -s, this test prints every ratio.

#include "shardwright/tests/rig/traffic.h"

#include <set>
#include <string>

#include "shardwright/conformance/workloads.h"
#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/rig/probes.h"

namespace shardwright::cuda {
namespace {

using conformance::MemoryBoundWorkloads;
using conformance::Workload;

constexpr int64_t kElements = 1 << 17;

rig::Traffic Count(Stream& stream, std::span<const std::byte> memory,
                   const Kernel& kernel) {
  return rig::CountTraffic(memory, [&] {
    Must(kernel());
    Must(stream.Synchronize());
  });
}

TEST_CASE("the rig counts each kind of access by its rules") {
  const std::vector<Backend> ranks = OpenRanks(1);
  const auto stream = NewStream(ranks[0]);
  const Memory memory =
      Must(ranks[0].device->Allocate(rig::kProbeBytes, MemoryKind::kDevice));
  const std::vector<rig::Probe> probes = rig::Probes(*stream, memory.get());
  for (const rig::Probe& probe : probes) {
    CAPTURE(probe.name);
    const rig::Traffic traffic =
        Count(*stream, {memory.get(), rig::kProbeBytes}, Must(probe.kernel));
    CHECK(traffic.loaded == probe.expected.loaded);
    CHECK(traffic.stored == probe.expected.stored);
  }
}

// Checks the bytes that a workload moves, over the least that it could.
void CheckRatio(const Workload& workload, const Backend& backend, double most) {
  const auto stream = NewStream(backend);
  const conformance::PlacedWorkload placed = Must(conformance::Place(
      workload, Must(Describe(1)).target, *backend.device, *stream));
  const rig::Traffic traffic =
      Count(*stream, placed.memory, Must(backend.kernels->Bind(placed.call)));
  const double ratio = static_cast<double>(traffic.loaded + traffic.stored) /
                       static_cast<double>(placed.least_bytes);
  CAPTURE(placed.title, placed.least_bytes, traffic.loaded, traffic.stored);
  CHECK(ratio <= most);
  // Less would mean that the count missed an access, or the least is wrong.
  CHECK(ratio >= 1);
}

TEST_CASE("memory-bound ops move at most 1.2 times the least") {
  const std::vector<Backend> ranks = OpenRanks(1);
  for (const Workload& workload : MemoryBoundWorkloads(kElements))
    CheckRatio(workload, ranks[0], 1.2);
}

// No slot is known until all the ids are, so what one block cannot hold takes
// two reads and a write, or 1.5 times the least, and then the tiles' counts.
TEST_CASE("a sort of more ids than a block holds reads them twice") {
  CheckRatio(
      {"sort_by_group", {{DType::kI32, {4096, 8}}}, {{"groups", int64_t{128}}}},
      OpenRanks(1)[0], 1.55);
}

TEST_CASE("every memory-bound op has a workload") {
  std::set<std::string> covered = {"cached_attention"};  // It is attention.
  for (const Workload& workload : MemoryBoundWorkloads(kElements))
    covered.insert(workload.op);
  for (const OpDef& op : AllOps()) {
    if (op.kind != OpKind::kKernel || op.family != OpFamily::kOther) continue;
    INFO("conformance/workloads.cc needs a workload for " << op.name);
    CHECK(covered.contains(op.name));
  }
}

}  // namespace
}  // namespace shardwright::cuda
