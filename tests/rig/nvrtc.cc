// Stand-ins for NVRTC, and for loading and launching what it makes. The host's
// compiler builds the generated source as a shared library, with ptx.h alone
// replaced. An image is that library's size, and then its bytes.

#include <dlfcn.h>
#include <nvrtc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "shardwright/ir/dtype.h"
#include "shardwright/kernels/cuda/jit/arguments.h"
#include "shardwright/tests/rig/cuda_language.h"
#include "shardwright/tests/rig/machine.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
struct _nvrtcProgram {
  std::map<std::string, std::string> files;
  std::string log;
  std::string image;
};

namespace shardwright::rig {
namespace {

// What NVRTC gives every program.
constexpr const char* kLanguage = R"(
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#ifdef SW_COUNTING
extern "C" void* __wrap_memcpy(void*, const void*, unsigned long);
#define memcpy __wrap_memcpy
#else
#define memcpy __builtin_memcpy
#endif
extern "C" float erfcf(float), expf(float), fabsf(float), logf(float),
    log1pf(float), fmaf(float, float, float), sqrtf(float), tanhf(float);
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
struct Place { unsigned x; } threadIdx, blockIdx;
)";

constexpr const char* kConversions = R"(
extern "C" unsigned short RigNarrow(bool half, float x);
extern "C" float RigWiden(bool half, unsigned short bits);
#define ToBFloat16(x) RigNarrow(false, x)
#define FromBFloat16(bits) RigWiden(false, bits)
#define ToFloat16(x) RigNarrow(true, x)
#define FromFloat16(bits) RigWiden(true, bits)
)";

constexpr const char* kCommand =
    "PATH=/usr/bin:/bin " SW_HOST_COMPILER
    " -std=c++20 -shared -fPIC -nostdinc -nostdlib -fno-strict-aliasing "
    "-fsanitize=alignment -fsanitize-undefined-trap-on-error "
    "-include language.h source.cc -o image >log 2>&1";

// What a program that counts traffic adds to the command.
constexpr const char* kCounting =
    " -DSW_COUNTING -fsanitize=thread "
    "--param=tsan-instrument-func-entry-exit=0";

using cuda::jit::Arguments;

struct Kernel {
  void (*run)(Arguments);
  unsigned* thread;
  unsigned* block;
};

std::string Read(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

nvrtcResult Give(const std::string& bytes, char* to) {
  bytes.copy(to, bytes.size());
  return NVRTC_SUCCESS;
}

}  // namespace

extern "C" {

uint16_t RigNarrow(bool half, float x) {
  return Narrow(half ? DType::kF16 : DType::kBF16, x);
}

float RigWiden(bool half, uint16_t bits) {
  return Widen(half ? DType::kF16 : DType::kBF16, bits);
}

// No real version, so a disk cache keeps its images apart from real ones, and
// those that count traffic apart from the rest.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 0;
  *minor = count_load != nullptr ? 1 : 0;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult /*result*/) {
  return "an error of the emulated NVRTC";
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  *architectures = 90;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source,
                               const char* /*name*/, int count,
                               const char* const* texts,
                               const char* const* names) {
  *program = new _nvrtcProgram{{{"source.cc", source},
                                {"language.h", kLanguage},
                                {"ptx.h", kConversions}}};
  for (int i = 0; i < count; ++i) (*program)->files.emplace(names[i], texts[i]);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete std::exchange(*program, nullptr);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int /*count*/,
                                const char* const* /*options*/) {
  std::string name = std::filesystem::temp_directory_path() / "rig-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) return NVRTC_ERROR_INTERNAL_ERROR;
  const std::filesystem::path folder = name;
  for (const auto& [file, text] : program->files)
    std::ofstream(folder / file) << text;
  const std::string command = "cd '" + name + "' && " + kCommand +
                              (count_load != nullptr ? kCounting : "");
  // NOLINTNEXTLINE(bugprone-command-processor): the command is our own.
  const int status = std::system(command.c_str());
  program->log = Read(folder / "log") + '\0';
  const std::string library = Read(folder / "image");
  const size_t size = library.size();
  program->image.assign(reinterpret_cast<const char*>(&size), sizeof(size));
  program->image += library;
  std::filesystem::remove_all(folder);
  return status == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  *size = program->log.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* to) {
  return Give(program->log, to);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = program->image.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* to) {
  return Give(program->image, to);
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  return nvrtcGetCUBINSize(program, size);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* to) {
  return nvrtcGetCUBIN(program, to);
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* image,
                                cudaJitOption* /*options*/, void** /*values*/,
                                unsigned /*count*/,
                                cudaLibraryOption* /*library_options*/,
                                void** /*library_values*/,
                                unsigned /*library_count*/) {
  ssize_t size = 0;
  std::memcpy(&size, image, sizeof(size));
  // It stays open, since the loader tells libraries apart by their paths.
  const int file = memfd_create("kernel", MFD_CLOEXEC);
  if (write(file, static_cast<const char*>(image) + sizeof(size), size) !=
      size) {
    return cudaErrorOperatingSystem;
  }
  *library = static_cast<cudaLibrary_t>(
      dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW));
  return *library != nullptr ? cudaSuccess
                             : Refuse(cudaErrorInvalidKernelImage, dlerror());
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library,
                                 const char* name) {
  void* function = dlsym(library, name);
  if (function == nullptr) return cudaErrorSymbolNotFound;
  *kernel = reinterpret_cast<cudaKernel_t>(
      new Kernel{reinterpret_cast<void (*)(Arguments)>(function),
                 static_cast<unsigned*>(dlsym(library, "threadIdx")),
                 static_cast<unsigned*>(dlsym(library, "blockIdx"))});
  return cudaSuccess;
}

// Only for a kernel of a library.
cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block,
                             void** parameters, size_t shared_bytes,
                             cudaStream_t stream) {
  return Launch({grid, block, shared_bytes, stream}, function,
                [kernel = *static_cast<const Kernel*>(function),
                 arguments = *static_cast<Arguments*>(parameters[0])] {
                  *kernel.thread = here.thread.x;
                  *kernel.block = here.block.x;
                  kernel.run(arguments);
                });
}

}  // extern "C"
}  // namespace shardwright::rig
