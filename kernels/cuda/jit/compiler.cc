#include "shardwright/kernels/cuda/jit/compiler.h"

#include <cuda_runtime_api.h>
#include <nvrtc.h>
#include <toolkit_folders.h>

#include <algorithm>
#include <array>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/runtime/shared_library.h"

namespace shardwright::cuda::jit {
namespace {

struct Nvrtc : SharedLibrary {
  Nvrtc()
      : SharedLibrary(absl::StrCat("libnvrtc.so.", CUDART_VERSION / 1000),
                      SW_CUDA_FOLDER, "nvrtcVersion") {
    int major = 0;
    int minor = 0;
    if (nvrtcVersion != nullptr &&
        nvrtcVersion(&major, &minor) == NVRTC_SUCCESS) {
      LoadSibling(absl::StrCat("libnvrtc-builtins.so.", major, ".", minor));
    }
  }

  SW_IMPORT(nvrtcCompileProgram);
  SW_IMPORT(nvrtcCreateProgram);
  SW_IMPORT(nvrtcDestroyProgram);
  SW_IMPORT(nvrtcGetCUBIN);
  SW_IMPORT(nvrtcGetCUBINSize);
  SW_IMPORT(nvrtcGetErrorString);
  SW_IMPORT(nvrtcGetNumSupportedArchs);
  SW_IMPORT(nvrtcGetPTX);
  SW_IMPORT(nvrtcGetPTXSize);
  SW_IMPORT(nvrtcGetProgramLog);
  SW_IMPORT(nvrtcGetProgramLogSize);
  SW_IMPORT(nvrtcGetSupportedArchs);
  SW_IMPORT(nvrtcVersion);

  absl::Status Check(nvrtcResult result) const {
    if (result == NVRTC_SUCCESS) return absl::OkStatus();
    return Internal("NVRTC: ", nvrtcGetErrorString(result));
  }

  absl::StatusOr<bool> Knows(int architecture) const {
    int count = 0;
    SW_RETURN_IF_ERROR(Check(nvrtcGetNumSupportedArchs(&count)));
    std::vector<int> known(count);
    SW_RETURN_IF_ERROR(Check(nvrtcGetSupportedArchs(known.data())));
    return std::ranges::count(known, architecture) > 0;
  }

  absl::StatusOr<std::string> Read(
      nvrtcProgram program, nvrtcResult (*measure)(nvrtcProgram, size_t*),
      nvrtcResult (*read)(nvrtcProgram, char*)) const {
    size_t size = 0;
    SW_RETURN_IF_ERROR(Check(measure(program, &size)));
    std::string bytes(size, '\0');
    SW_RETURN_IF_ERROR(Check(read(program, bytes.data())));
    return bytes;
  }
};

struct Header {
  const char* name;
  const char* text;
};

constexpr auto kHeaders = std::to_array<Header>({
#include "kernels/cuda/jit/headers.inc"
});

absl::StatusOr<std::string> Run(const Nvrtc& nvrtc, const std::string& source,
                                const std::vector<const char*>& options,
                                bool to_ptx) {
  std::array<const char*, kHeaders.size()> names{};
  std::array<const char*, kHeaders.size()> texts{};
  std::ranges::transform(kHeaders, names.begin(), &Header::name);
  std::ranges::transform(kHeaders, texts.begin(), &Header::text);
  nvrtcProgram program = nullptr;
  SW_RETURN_IF_ERROR(nvrtc.Check(
      nvrtc.nvrtcCreateProgram(&program, source.c_str(), "chain.cu",
                               kHeaders.size(), texts.data(), names.data())));
  const absl::Cleanup destroy = [&] { nvrtc.nvrtcDestroyProgram(&program); };
  const absl::Status status = nvrtc.Check(nvrtc.nvrtcCompileProgram(
      program, static_cast<int>(options.size()), options.data()));
  if (!status.ok()) {
    SW_ASSIGN_OR_RETURN(std::string log,
                        nvrtc.Read(program, nvrtc.nvrtcGetProgramLogSize,
                                   nvrtc.nvrtcGetProgramLog));
    std::erase(log, '\0');
    return Internal(status.message(), "\n", log);
  }
  return to_ptx ? nvrtc.Read(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
                : nvrtc.Read(program, nvrtc.nvrtcGetCUBINSize,
                             nvrtc.nvrtcGetCUBIN);
}

}  // namespace

absl::StatusOr<std::string> LocateLibrary() {
  return SharedLibrary::Locate<Nvrtc>();
}

absl::StatusOr<std::string> Compile(const std::string& source, int architecture,
                                    const DiskCache& cache, Spills spills) {
  SW_ASSIGN_OR_RETURN(const Nvrtc* nvrtc, SharedLibrary::Get<Nvrtc>());
  SW_ASSIGN_OR_RETURN(const bool known, nvrtc->Knows(architecture));
  const std::string target =
      known ? absl::StrCat("-arch=sm_", architecture) : "-arch=compute_80";
  std::vector<const char*> options = {target.c_str(), "-std=c++20"};
  if (spills == Spills::kRefused) {
    options.insert(options.end(), {"--ptxas-options=--warn-on-spills",
                                   "--ptxas-options=--warning-as-error"});
  }

  int major = 0;
  int minor = 0;
  SW_RETURN_IF_ERROR(nvrtc->Check(nvrtc->nvrtcVersion(&major, &minor)));
  std::string key = absl::StrCat("NVRTC ", major, ".", minor, " ",
                                 absl::StrJoin(options, " "), "\n", source);
  for (const Header& header : kHeaders) key += header.text;
  if (std::optional<std::string> image = cache.Find(key)) return *image;

  SW_ASSIGN_OR_RETURN(std::string image, Run(*nvrtc, source, options, !known));
  cache.Keep(key, image);
  return image;
}

}  // namespace shardwright::cuda::jit
