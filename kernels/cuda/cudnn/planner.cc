// cuDNN's fused attention, through NVIDIA's front end.

#include "shardwright/kernels/cuda/cudnn/planner.h"

#include <cudnn.h>
#include <cudnn_folder.h>

#include <exception>
#include <memory>
#include <unordered_map>

#include "shardwright/base/status.h"
#include "shardwright/runtime/shared_library.h"

namespace shardwright::cuda::cudnn {
namespace {

struct Library : SharedLibrary {
  Library()
      : SharedLibrary(absl::StrCat("libcudnn.so.", CUDNN_MAJOR),
                      SW_CUDNN_FOLDER, "cudnnCreate") {}

  SW_IMPORT(cudnnBackendCreateDescriptor);
  SW_IMPORT(cudnnBackendDestroyDescriptor);
  SW_IMPORT(cudnnBackendExecute);
  SW_IMPORT(cudnnBackendFinalize);
  SW_IMPORT(cudnnBackendGetAttribute);
  SW_IMPORT(cudnnBackendSetAttribute);
  SW_IMPORT(cudnnCreate);
  SW_IMPORT(cudnnDestroy);
  SW_IMPORT(cudnnGetErrorString);
  SW_IMPORT(cudnnGetLastErrorString);
  SW_IMPORT(cudnnGetStream);
  SW_IMPORT(cudnnGetVersion);
  SW_IMPORT(cudnnSetStream);
};

// For after it has been opened.
const Library& Opened() { return **SharedLibrary::Get<Library>(); }

}  // namespace
}  // namespace shardwright::cuda::cudnn

// These send the front end's calls to the opened library. Its own way of doing
// that would load a second CUDA runtime, and fails where two are installed.
// NOLINTBEGIN(readability-identifier-naming)
#define SW_OPENED ::shardwright::cuda::cudnn::Opened()
#define cudnnBackendCreateDescriptor SW_OPENED.cudnnBackendCreateDescriptor
#define cudnnBackendDestroyDescriptor SW_OPENED.cudnnBackendDestroyDescriptor
#define cudnnBackendExecute SW_OPENED.cudnnBackendExecute
#define cudnnBackendFinalize SW_OPENED.cudnnBackendFinalize
#define cudnnBackendGetAttribute SW_OPENED.cudnnBackendGetAttribute
#define cudnnBackendSetAttribute SW_OPENED.cudnnBackendSetAttribute
#define cudnnGetErrorString SW_OPENED.cudnnGetErrorString
#define cudnnGetLastErrorString SW_OPENED.cudnnGetLastErrorString
#define cudnnGetStream SW_OPENED.cudnnGetStream
#define cudnnGetVersion SW_OPENED.cudnnGetVersion
// NOLINTEND(readability-identifier-naming)
#define CUDNN_FRONTEND_SKIP_JSON_LIB
#include <cudnn_frontend.h>

namespace shardwright::cuda::cudnn {
namespace {

namespace fe = cudnn_frontend;
using Graph = fe::graph::Graph;
using Tensor = fe::graph::Tensor_attributes;

enum Uid : uint8_t { kQ = 1, kK, kV, kOut, kLse, kDOut, kDQ, kDK, kDV };

absl::Status Check(fe::error_t error) {
  return error.is_good() ? absl::OkStatus() : Internal(error.get_message());
}

absl::Status Check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  return Internal("cuDNN: ", cudnnGetErrorString(status));
}

// cuDNN orders the axes [batch, heads, length, size], and takes any strides.
Tensor& LayOut(Tensor& tensor, Uid uid, const Problem& p) {
  tensor.set_uid(uid);
  if (uid == kLse) {
    return tensor.set_data_type(fe::DataType_t::FLOAT)
        .set_dim({p.batch, p.heads, p.length, 1})
        .set_stride({p.heads * p.length, p.length, 1, 1});
  }
  const bool of_keys = uid == kK || uid == kV || uid == kDK || uid == kDV;
  const int64_t length = of_keys ? p.keys : p.length;
  int64_t stride = of_keys ? p.key_stride : p.query_stride;
  if (uid == kOut || uid == kDOut) stride = p.heads * p.size;
  return tensor
      .set_dim({p.batch, of_keys ? p.key_heads : p.heads, length, p.size})
      .set_stride({length * stride, p.size, stride, 1});
}

template <typename Options>
Options Masked(const Problem& p) {
  Options options;
  options.set_attn_scale(p.scale).set_causal_mask(p.causal);
  if (p.window > 0) {
    options.set_diagonal_band_left_bound(static_cast<int>(p.window));
  }
  return options;
}

void Describe(const Problem& p, Graph& graph) {
  graph
      .set_io_data_type(p.dtype == DType::kF16 ? fe::DataType_t::HALF
                                               : fe::DataType_t::BFLOAT16)
      .set_intermediate_data_type(fe::DataType_t::FLOAT)
      .set_compute_data_type(fe::DataType_t::FLOAT);
  const auto input = [&](Uid uid) {
    Tensor tensor;
    return graph.tensor(LayOut(tensor, uid, p));
  };
  const auto output = [&](const std::shared_ptr<Tensor>& tensor, Uid uid) {
    LayOut(*tensor, uid, p).set_output(true);
  };
  if (!p.backward) {
    // cuDNN's single attention operation has no causal form for training.
    const auto [out, lse] = graph.sdpa(
        input(kQ), input(kK), input(kV),
        Masked<fe::graph::SDPA_attributes>(p)
            .set_generate_stats(true)
            .set_implementation(fe::AttentionImplementation_t::COMPOSITE));
    output(out, kOut);
    output(lse, kLse);
    return;
  }
  const auto [dq, dk, dv] = graph.sdpa_backward(
      input(kQ), input(kK), input(kV), input(kOut), input(kDOut), input(kLse),
      Masked<fe::graph::SDPA_backward_attributes>(p));
  output(dq, kDQ);
  output(dk, kDK);
  output(dv, kDV);
}

// Takes the heuristic's first engine that builds, so every run has the same.
// With no handle, the graph must have a described device.
absl::Status Build(const Problem& p, cudnnHandle_t handle, Graph& graph) try {
  Describe(p, graph);
  SW_RETURN_IF_ERROR(Check(graph.validate()));
  SW_RETURN_IF_ERROR(Check(graph.build_operation_graph(handle)));
  SW_RETURN_IF_ERROR(Check(graph.create_execution_plans({fe::HeurMode_t::A})));
  graph.deselect_workspace_greater_than(p.workspace_bytes);
  SW_RETURN_IF_ERROR(Check(graph.check_support()));
  SW_RETURN_IF_ERROR(Check(graph.build_plans()));
  if (graph.get_workspace_size() <= p.workspace_bytes) return absl::OkStatus();
  return Internal("its plan needs ", graph.get_workspace_size(),
                  " bytes of workspace, and has ", p.workspace_bytes);
} catch (const std::exception& error) {
  return Internal(error.what());
}

absl::Status Execute(const Graph& graph, cudnnHandle_t handle,
                     const Addresses& at, cudaStream_t stream) try {
  SW_RETURN_IF_ERROR(Check(Opened().cudnnSetStream(handle, stream)));
  std::unordered_map<int64_t, void*> tensors = {
      {kQ, at.q}, {kK, at.k}, {kV, at.v}, {kOut, at.out}, {kLse, at.lse}};
  if (at.dout != nullptr) {
    tensors.insert(
        {{kDOut, at.dout}, {kDQ, at.dq}, {kDK, at.dk}, {kDV, at.dv}});
  }
  return Check(graph.execute(handle, tensors, at.workspace));
} catch (const std::exception& error) {
  return Internal(error.what());
}

}  // namespace

absl::StatusOr<std::string> LocateLibrary() {
  return SharedLibrary::Locate<Library>();
}

absl::StatusOr<Planner> OpenPlanner() {
  SW_ASSIGN_OR_RETURN(const Library* library, SharedLibrary::Get<Library>());
  cudnnHandle_t created = nullptr;
  SW_RETURN_IF_ERROR(Check(library->cudnnCreate(&created)));
  const std::shared_ptr<cudnnContext> handle(created, library->cudnnDestroy);
  return Planner([handle](const Problem& problem) -> absl::StatusOr<Plan> {
    const auto graph = std::make_shared<Graph>();
    SW_RETURN_IF_ERROR(Build(problem, handle.get(), *graph));
    return Plan([handle, graph](const Addresses& at, cudaStream_t stream) {
      return Execute(*graph, handle.get(), at, stream);
    });
  });
}

absl::StatusOr<int64_t> PlanForDescribed(const std::string& device,
                                         const Problem& problem) {
  SW_RETURN_IF_ERROR(SharedLibrary::Get<Library>().status());
  const auto properties = std::make_shared<fe::DeviceProperties>();
  SW_RETURN_IF_ERROR(
      Check(properties->deserialize({device.begin(), device.end()})));
  Graph graph;
  graph.set_device_properties(properties);
  SW_RETURN_IF_ERROR(Build(problem, nullptr, graph));
  return graph.get_workspace_size();
}

}  // namespace shardwright::cuda::cudnn
