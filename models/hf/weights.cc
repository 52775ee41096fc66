#include "shardwright/models/hf/weights.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <ranges>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/io/json.h"
#include "shardwright/io/output.h"

namespace shardwright::hf {
namespace {

namespace fs = std::filesystem;

using NamesByFile = std::map<std::string, std::vector<std::string>>;

// A link whose target is gone counts, so that opening it gives the error.
bool IsPresent(const fs::path& path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

// By its name alone: the hub's cache makes every file a link to another folder.
bool StaysInFolder(const io::Json& file) {
  if (!file.is_string()) return false;
  const fs::path path = file.get<std::string>();
  return path.is_relative() && path.has_filename() &&
         std::ranges::count(path, "..") == 0 &&
         std::ranges::none_of(path.native(),
                              [](unsigned char c) { return c < ' '; });
}

absl::StatusOr<NamesByFile> ReadIndex(const fs::path& folder) {
  const std::string index_path = folder / kIndexFile;
  SW_ASSIGN_OR_RETURN(const io::Json index, io::ReadJsonObject(index_path));
  const io::Json& weight_map = io::Member(index, "weight_map");
  if (!weight_map.is_object() || weight_map.empty()) {
    return Invalid(index_path,
                   ": weight_map must give the file of each tensor, and is ",
                   io::Show(weight_map));
  }
  NamesByFile names_by_file;
  for (const auto& [name, file] : weight_map.items()) {
    if (!StaysInFolder(file)) {
      return Invalid(index_path, ": tensor ", io::Show(name), " is in ",
                     io::Show(file), ", which is not a file inside the folder");
    }
    names_by_file[file.get<std::string>()].push_back(name);
  }
  return names_by_file;
}

absl::StatusOr<io::StoredTensors> OpenIndexed(const fs::path& folder) {
  SW_ASSIGN_OR_RETURN(const NamesByFile names_by_file, ReadIndex(folder));
  io::StoredTensors all;
  for (const auto& [file, names] : names_by_file) {
    const std::string path = folder / file;
    SW_ASSIGN_OR_RETURN(io::StoredTensors tensors, io::OpenSafetensors(path));
    for (const std::string& name : names) {
      if (!tensors.contains(name) && !name.ends_with(io::kCausalMask)) {
        return Invalid(path, ": tensor ", io::Show(name),
                       " is missing, though ", kIndexFile, " puts it here");
      }
    }
    all.merge(tensors);
    if (!tensors.empty()) {
      const std::string& name = tensors.begin()->first;
      return Invalid(path, ": tensor ", io::Show(name), " is also in ",
                     all.at(name).file.path());
    }
  }
  return all;
}

// Why a folder has no weights that we can open.
absl::Status ExplainMissingWeights(const fs::path& folder) {
  constexpr auto kExtensions = std::to_array<std::string_view>(
      {".ckpt", ".gguf", ".h5", ".msgpack", ".npz", ".onnx", ".pt", ".pth"});
  std::error_code error;
  fs::directory_iterator entry(folder, error);
  for (; !error && entry != fs::end(entry); entry.increment(error)) {
    const fs::path& path = entry->path();
    const std::string name = path.filename();
    if (absl::StrContains(name, ".safetensors")) {
      return Invalid(folder.native(), ": has ", name, " but neither ",
                     kSingleFile, " nor ", kIndexFile,
                     "; download the whole model");
    }
    if (name.starts_with("pytorch_model") || name.ends_with("model.bin") ||
        std::ranges::count(kExtensions, path.extension().native()) > 0) {
      return Invalid(path.native(),
                     ": only safetensors weights can be read; save the model "
                     "again with transformers' save_pretrained, or name its "
                     "config.json in model.from for fresh weights");
    }
  }
  if (error) return Invalid(folder.native(), ": ", error.message());
  return Invalid(folder.native(),
                 " has no weights; download them, or for fresh ones name ",
                 (folder / "config.json").native(), " in model.from");
}

}  // namespace

absl::StatusOr<io::StoredTensors> OpenWeights(const fs::path& folder) {
  // The order in which transformers looks.
  if (IsPresent(folder / kSingleFile)) {
    return io::OpenSafetensors(folder / kSingleFile);
  }
  if (IsPresent(folder / kIndexFile)) return OpenIndexed(folder);
  return ExplainMissingWeights(folder);
}

absl::StatusOr<std::vector<std::string>> ListIndexedFiles(
    const fs::path& folder) {
  SW_ASSIGN_OR_RETURN(const NamesByFile names_by_file, ReadIndex(folder));
  const auto files = std::views::keys(names_by_file);
  return std::vector<std::string>(files.begin(), files.end());
}

bool IsWeightFile(const std::string& name) {
  return name == kSingleFile || name == kIndexFile ||
         fnmatch("model-[0-9]*-of-[0-9]*.safetensors", name.c_str(), 0) == 0;
}

absl::Status WriteWeights(const fs::path& folder,
                          std::span<const io::TensorSpec> tensors, DType type,
                          const io::TensorSource& values,
                          int64_t max_file_bytes) {
  std::vector<std::vector<io::TensorSpec>> shards;
  int64_t shard_bytes = 0;
  int64_t total_bytes = 0;
  for (const io::TensorSpec& tensor : tensors) {
    const int64_t bytes = Elements(tensor.shape) * SizeOf(type);
    if (shards.empty() || shard_bytes + bytes > max_file_bytes) {
      shards.emplace_back();
      shard_bytes = 0;
    }
    shards.back().push_back(tensor);
    shard_bytes += bytes;
    total_bytes += bytes;
  }
  if (shards.size() <= 1) {
    return io::WriteSafetensors(folder / kSingleFile, tensors, type, values);
  }
  io::Json index = {{"metadata", {{"total_size", total_bytes}}}};
  for (size_t i = 0; i < shards.size(); ++i) {
    const std::string file =
        absl::StrFormat("model-%05d-of-%05d.safetensors", i + 1, shards.size());
    SW_RETURN_IF_ERROR(
        io::WriteSafetensors(folder / file, shards[i], type, values));
    for (const io::TensorSpec& tensor : shards[i]) {
      index["weight_map"][tensor.name] = file;
    }
  }
  return io::WriteFile(folder / kIndexFile, index.dump(2) + "\n");
}

}  // namespace shardwright::hf
