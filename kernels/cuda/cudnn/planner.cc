// cuDNN's fused attention, through NVIDIA's front end.

#include "shardwright/kernels/cuda/cudnn/planner.h"

#include <cudnn.h>
#include <cudnn_folder.h>

#include <exception>
#include <memory>
#include <unordered_map>

#include "shardwright/base/status.h"
#include "shardwright/kernels/cuda/jit/compiler.h"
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

// cuDNN compiles its kernels with NVRTC, which it seeks only by name. So it
// finds ours once that is loaded, wherever it lies.
absl::StatusOr<const Library*> OpenWithNvrtc() {
  SW_RETURN_IF_ERROR(jit::LocateLibrary().status());
  return SharedLibrary::Get<Library>();
}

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

enum Uid : uint8_t {
  kQ = 1,
  kK,
  kV,
  kOut,
  kLse,
  kDOut,
  kDQ,
  kDK,
  kDV,
  kQueryLengths,
  kKeyLengths,
  kQueryOffsets,
  kKeyOffsets,
  kOutOffsets,
  kLseOffsets
};

absl::Status Check(fe::error_t error) {
  return error.is_good() ? absl::OkStatus() : Internal(error.get_message());
}

absl::Status Check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  return Internal("cuDNN: ", cudnnGetErrorString(status));
}

// Adds a problem's tensors and its operation to a graph.
class Description {
 public:
  Description(const Problem& problem, Graph& graph)
      : p_(problem), graph_(graph) {
    graph
        .set_io_data_type(p_.dtype == DType::kF16 ? fe::DataType_t::HALF
                                                  : fe::DataType_t::BFLOAT16)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
  }

  void AddForward() {
    // cuDNN's single attention operation has no causal form for training.
    const auto [out, lse] = graph_.sdpa(
        Input(kQ), Input(kK), Input(kV),
        Masked<fe::graph::SDPA_attributes>()
            .set_generate_stats(true)
            .set_implementation(fe::AttentionImplementation_t::COMPOSITE));
    LayOut(*out, kOut).set_output(true);
    LayOut(*lse, kLse).set_output(true);
  }

  void AddBackward() {
    auto options = Masked<fe::graph::SDPA_backward_attributes>();
    if (p_.ragged()) {
      // Or else it has a workspace for samples that are all of the full length.
      options.set_max_total_seq_len_q(p_.ragged_tokens)
          .set_max_total_seq_len_kv(p_.ragged_tokens);
    }
    const auto [dq, dk, dv] =
        graph_.sdpa_backward(Input(kQ), Input(kK), Input(kV), Input(kOut),
                             Input(kDOut), Input(kLse), options);
    LayOut(*dq, kDQ).set_output(true);
    LayOut(*dk, kDK).set_output(true);
    LayOut(*dv, kDV).set_output(true);
  }

 private:
  std::shared_ptr<Tensor> Input(Uid uid) {
    Tensor tensor;
    return graph_.tensor(LayOut(tensor, uid));
  }

  // The lengths or the offsets of a ragged batch.
  std::shared_ptr<Tensor> List(Uid uid) {
    std::shared_ptr<Tensor>& list = lists_[uid];
    if (list != nullptr) return list;
    const bool lengths = uid == kQueryLengths || uid == kKeyLengths;
    return list = graph_.tensor(
               Tensor()
                   .set_uid(uid)
                   .set_data_type(lengths ? fe::DataType_t::INT32
                                          : fe::DataType_t::INT64)
                   .set_dim({p_.batch + (lengths ? 0 : 1), 1, 1, 1})
                   .set_stride({1, 1, 1, 1}));
  }

  // cuDNN orders the axes [batch, heads, length, size], and takes any strides.
  Tensor& LayOut(Tensor& tensor, Uid uid) {
    tensor.set_uid(uid);
    if (uid == kLse) {
      tensor.set_data_type(fe::DataType_t::FLOAT)
          .set_dim({p_.batch, p_.heads, p_.length, 1});
      const int64_t sample = p_.heads * p_.length;
      if (!p_.ragged()) return tensor.set_stride({sample, p_.length, 1, 1});
      return tensor.set_stride({sample, 1, p_.heads, 1})
          .set_ragged_offset(List(kLseOffsets));
    }
    const bool of_keys = uid == kK || uid == kV || uid == kDK || uid == kDV;
    const int64_t length = of_keys ? p_.keys : p_.length;
    int64_t stride = of_keys ? p_.key_stride : p_.query_stride;
    Uid offsets = of_keys ? kKeyOffsets : kQueryOffsets;
    if (uid == kOut || uid == kDOut) {
      stride = p_.heads * p_.size;
      offsets = kOutOffsets;
    }
    if (p_.ragged()) tensor.set_ragged_offset(List(offsets));
    return tensor
        .set_dim({p_.batch, of_keys ? p_.key_heads : p_.heads, length, p_.size})
        .set_stride({length * stride, p_.size, stride, 1});
  }

  template <typename Options>
  Options Masked() {
    Options options;
    options.set_attn_scale(p_.scale).set_causal_mask(p_.causal);
    if (p_.window > 0) {
      options.set_diagonal_band_left_bound(static_cast<int>(p_.window));
    }
    if (p_.ragged()) {
      options.set_padding_mask(true)
          .set_seq_len_q(List(kQueryLengths))
          .set_seq_len_kv(List(kKeyLengths));
    }
    return options;
  }

  const Problem& p_;
  Graph& graph_;
  std::unordered_map<Uid, std::shared_ptr<Tensor>> lists_;
};

// Takes the heuristic's first engine that builds, so every run has the same.
// With no handle, the graph must have a described device.
absl::Status Build(const Problem& p, cudnnHandle_t handle, Graph& graph) try {
  if (Description description(p, graph); p.backward) {
    description.AddBackward();
  } else {
    description.AddForward();
  }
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
  if (at.lengths != nullptr) {
    tensors.insert({{kQueryLengths, at.lengths},
                    {kKeyLengths, at.lengths},
                    {kQueryOffsets, at.query_offsets},
                    {kKeyOffsets, at.key_offsets},
                    {kOutOffsets, at.out_offsets},
                    {kLseOffsets, at.lse_offsets}});
  }
  return Check(graph.execute(handle, tensors, at.workspace));
} catch (const std::exception& error) {
  return Internal(error.what());
}

}  // namespace

absl::StatusOr<std::string> LocateLibrary() {
  return SharedLibrary::Locate<Library>();
}

absl::StatusOr<int64_t> LoadedVersion() {
  SW_RETURN_IF_ERROR(SharedLibrary::Get<Library>().status());
  return static_cast<int64_t>(cudnnGetVersion());
}

absl::StatusOr<Planner> OpenPlanner() {
  SW_ASSIGN_OR_RETURN(const Library* library, OpenWithNvrtc());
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
  SW_RETURN_IF_ERROR(OpenWithNvrtc().status());
  const auto properties = std::make_shared<fe::DeviceProperties>();
  SW_RETURN_IF_ERROR(
      Check(properties->deserialize({device.begin(), device.end()})));
  Graph graph;
  graph.set_device_properties(properties);
  SW_RETURN_IF_ERROR(Build(problem, nullptr, graph));
  return graph.get_workspace_size();
}

}  // namespace shardwright::cuda::cudnn
