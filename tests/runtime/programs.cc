#include "shardwright/tests/runtime/programs.h"

#include <memory>
#include <utility>

#include "shardwright/comm/in_process.h"
#include "shardwright/ir/race_verifier.h"
#include "shardwright/ir/text.h"
#include "shardwright/kernels/cpu/library.h"
#include "shardwright/passes/memory/buffers.h"
#include "shardwright/passes/memory/events.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/runtime/jitter.h"

namespace shardwright::testing {

Program Compile(std::string_view text, bool poison) {
  const Graph graph = Must(ParseGraph(text));
  Program program = Must(AssignBuffers(graph, Must(AnalyzeLiveness(graph, {})),
                                       LayOutState(graph), poison));
  DeriveEvents(program);
  Must(VerifyProgram(program));
  return program;
}

std::vector<Backend> JitterBackends(int count) {
  std::vector<Backend> backends(count);
  std::vector<InProcessRank> members;
  for (Backend& backend : backends) {
    backend.device = std::make_unique<JitterDevice>(1, members.size());
    backend.kernels = cpu::MakeKernelLibrary();
    backend.host_kernels = cpu::MakeKernelLibrary();
    members.push_back({backend.device.get(), backend.kernels.get()});
  }
  auto communicators = Must(ConnectInProcess(members));
  for (int rank = 0; rank < count; ++rank) {
    backends[rank].communicator = std::move(communicators[rank]);
  }
  return backends;
}

}  // namespace shardwright::testing
