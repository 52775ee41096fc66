// Stand-ins for stream capture and graphs. A graph is the tasks of one stream.

#include <cuda_runtime_api.h>

#include "shardwright/tests/rig/machine.h"

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
struct CUgraph_st {
  int gpu;
  std::deque<shardwright::rig::Task> tasks;
};
struct CUgraphExec_st : CUgraph_st {};
// NOLINTEND(readability-identifier-naming)

namespace shardwright::rig {
namespace {

cudaError_t CheckUse(const std::shared_ptr<Queue>& queue, int gpu) {
  if (queue == nullptr || queue->gpu != gpu || gpu != CurrentGpu()) {
    return Refuse(cudaErrorInvalidResourceHandle,
                  "a graph or its stream is not the current GPU's");
  }
  return Machine::Get().fault;
}

}  // namespace

extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t stream,
                                   cudaStreamCaptureMode mode) {
  const Call call;
  Machine& machine = Machine::Get();
  if (!machine.options.graphs) return cudaErrorStreamCaptureUnsupported;
  const std::shared_ptr<Queue> queue = machine.FindStream(stream);
  if (const cudaError_t error = CheckUse(queue, CurrentGpu())) return error;
  if (queue->captures_for != nullptr || mode == cudaStreamCaptureModeGlobal) {
    return Refuse(cudaErrorIllegalState,
                  "a capture within another, or one that stops other threads");
  }
  machine.streams[stream] =
      std::make_shared<Queue>(Queue{.gpu = queue->gpu, .captures_for = queue});
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const Call call;
  const std::shared_ptr<Queue> queue = Machine::Get().FindStream(stream);
  if (queue == nullptr || queue->captures_for == nullptr) {
    return Refuse(cudaErrorIllegalState, "the stream is not capturing");
  }
  Machine::Get().streams[stream] = queue->captures_for;
  *graph = new CUgraph_st{queue->gpu, queue->tasks};
  return Machine::Get().fault;
}

cudaError_t cudaGraphInstantiate(
    cudaGraphExec_t* executable, cudaGraph_t graph,
    unsigned long long flags) {  // NOLINT(google-runtime-int): NVIDIA's type.
  if (flags != 0)
    return Refuse(cudaErrorInvalidValue, "flags are not emulated");
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  const Call call;
  return CheckUse(Machine::Get().FindStream(stream), executable->gpu);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const Call call;
  const std::shared_ptr<Queue> queue = Machine::Get().FindStream(stream);
  if (const cudaError_t error = CheckUse(queue, executable->gpu)) return error;
  queue->tasks.insert(queue->tasks.end(), executable->tasks.begin(),
                      executable->tasks.end());
  ++Machine::Get().launches.graphs;
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

}  // extern "C"
}  // namespace shardwright::rig
