#include "shardwright/data/files/arrow_module.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <string_view>
#include <system_error>
#include <vector>

#include "shardwright/base/status.h"

namespace shardwright::data {
namespace {

constexpr const char* kArrowModule = "libshardwright_arrow.so";

// The folders in which Bazel and the package put the module.
std::vector<std::filesystem::path> ArrowModuleFolders() {
  constexpr std::string_view kInRunfiles = "shardwright/data/files/arrow";
  std::error_code error;
  const auto program = std::filesystem::read_symlink("/proc/self/exe", error);
  std::vector<std::filesystem::path> folders;
  if (!error) {
    folders.push_back(std::filesystem::path(program.native() + ".runfiles") /
                      kInRunfiles);
  }
  // A program that a test starts has only the test's runfiles.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets it.
  if (const char* const runfiles = std::getenv("RUNFILES_DIR")) {
    folders.push_back(std::filesystem::path(runfiles) / kInRunfiles);
  }
  return folders;
}

absl::StatusOr<ArrowModule> OpenArrowModule() {
  // Outside Bazel's folders the loader seeks the module by its bare name, on
  // the run path of the program or library that this code is in.
  std::filesystem::path path = kArrowModule;
  for (const std::filesystem::path& folder : ArrowModuleFolders()) {
    if (std::error_code error; std::filesystem::exists(folder / path, error)) {
      path = folder / path;
      break;
    }
  }
  // RTLD_LOCAL keeps the libraries that Arrow has built in from replacing ours.
  void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    return Internal("Parquet, Arrow, CSV and TSV need ", kArrowModule,
                    ", which cannot be opened (",
                    dlerror(),  // NOLINT(concurrency-mt-unsafe): glibc's is.
                    "); run the program from its package or from bazel-bin");
  }
  const auto find = [handle]<typename Function>(const char* name,
                                                Function& function) {
    function = reinterpret_cast<Function>(dlsym(handle, name));
    return function != nullptr;
  };
  ArrowModule module;
  if (find("SwScanParquet", module.scan_parquet) &&
      find("SwScanArrow", module.scan_arrow) &&
      find("SwSplitCsvRow", module.split_csv_row)) {
    return module;
  }
  return Internal(path.native(), " is from another version of Shardwright");
}

}  // namespace

absl::StatusOr<ArrowModule> ArrowModule::Get() {
  static const auto* const module =
      new absl::StatusOr<ArrowModule>(OpenArrowModule());
  return *module;
}

}  // namespace shardwright::data
