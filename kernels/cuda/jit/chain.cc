#include "shardwright/kernels/cuda/jit/chain.h"

#include <map>
#include <mutex>

#include "shardwright/base/integer.h"
#include "shardwright/kernels/cuda/jit/arguments.h"
#include "shardwright/kernels/cuda/jit/compiler.h"
#include "shardwright/kernels/cuda/jit/source.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda {
namespace {

static_assert(std::size(jit::Arguments().operands) == Chain::kMaxOperands &&
              std::size(jit::Arguments().results) == Chain::kMaxSteps);

// A loaded kernel serves every GPU of its architecture until the process ends.
absl::StatusOr<const void*> Load(const std::string& source, int architecture) {
  struct Loaded {
    std::string image;  // The runtime may read it until it is unloaded.
    cudaKernel_t kernel = nullptr;
  };
  static auto* const mutex = new std::mutex;
  static auto* const all = new std::map<std::pair<std::string, int>, Loaded>;
  const std::scoped_lock lock(*mutex);
  Loaded& loaded = (*all)[{source, architecture}];
  if (loaded.kernel != nullptr) return loaded.kernel;

  absl::StatusOr<std::string> image =
      jit::Compile(source, architecture, jit::DiskCache::OfUser());
  if (!image.ok()) {
    return absl::Status(
        image.status().code(),
        absl::StrCat(
            image.status().message(),
            "; compile.disable=[fuse_elementwise] does without NVRTC"));
  }
  loaded.image = *std::move(image);
  cudaLibrary_t library = nullptr;
  SW_RETURN_IF_ERROR(
      Check(cudaLibraryLoadData(&library, loaded.image.data(), nullptr, nullptr,
                                0, nullptr, nullptr, 0),
            "cudaLibraryLoadData"));
  SW_RETURN_IF_ERROR(
      Check(cudaLibraryGetKernel(&loaded.kernel, library, jit::kKernelName),
            "cudaLibraryGetKernel"));
  return loaded.kernel;
}

Bound BindChain(const KernelCall& call, int architecture) {
  SW_ASSIGN_OR_RETURN(const Chain chain,
                      Chain::FromAttributes(call.attributes));
  jit::Arguments arguments{.count = call.outputs[0].type.elements()};
  std::vector<TensorType> operands;
  uintptr_t addresses = 0;  // Of the tensors that are not broadcast, or-ed.
  for (int i = 0; i < chain.operand_count(); ++i) {
    const Buffer& operand = call.inputs[i];
    operands.push_back(operand.type);
    if (operand.type.elements() == arguments.count)
      addresses |= reinterpret_cast<uintptr_t>(operand.data);
    arguments.operands[i] = {operand.data, operand.type.elements(),
                             chain.repeats[i]};
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    arguments.results[i] = call.outputs[i].data;
    addresses |= reinterpret_cast<uintptr_t>(call.outputs[i].data);
  }
  const int64_t blocks =
      CeilDiv(arguments.count, int64_t{jit::kThreads} * jit::kWidth);
  SW_RETURN_IF_ERROR(CheckBlocks(blocks));

  const CudaStream* stream = &CudaStream::From(*call.stream);
  SW_RETURN_IF_ERROR(stream->Select());
  SW_ASSIGN_OR_RETURN(const void* function,
                      Load(jit::SourceOf(chain, operands, arguments.count,
                                         /*aligned=*/addresses % 16 == 0),
                           architecture));
  // Loads it on this GPU, for the reason that BindGrid gives.
  cudaFuncAttributes attributes;
  SW_RETURN_IF_ERROR(Check(cudaFuncGetAttributes(&attributes, function),
                           "cudaFuncGetAttributes"));
  return Kernel([=]() mutable {
    SW_RETURN_IF_ERROR(stream->Select());
    void* parameter = &arguments;
    return Check(
        cudaLaunchKernel(function, dim3(static_cast<unsigned>(blocks)),
                         dim3(jit::kThreads), &parameter, 0, stream->handle()),
        "cudaLaunchKernel");
  });
}

}  // namespace

absl::Status AddChainKernel(int gpu, Binders& binders) {
  SW_ASSIGN_OR_RETURN(const int architecture, ArchitectureOf(gpu));
  binders["chain"] = [architecture](const KernelCall& call) {
    return BindChain(call, architecture);
  };
  return absl::OkStatus();
}

}  // namespace shardwright::cuda
