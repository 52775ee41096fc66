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

absl::StatusOr<NamesByFile> ReadIndex(const std::string& index_path) {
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

absl::StatusOr<io::RawTensors> OpenIndexed(const fs::path& folder,
                                           const WeightFormat& format) {
  SW_ASSIGN_OR_RETURN(const NamesByFile names_by_file,
                      ReadIndex(folder / format.index_file));
  io::RawTensors all;
  for (const auto& [file, names] : names_by_file) {
    const std::string path = folder / file;
    SW_ASSIGN_OR_RETURN(io::RawTensors tensors, format.open(path));
    for (const std::string& name : names) {
      if (!tensors.contains(name)) {
        return Invalid(path, ": tensor ", io::Show(name),
                       " is missing, though ", format.index_file,
                       " puts it here");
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
    if (const bool is_torch = name.starts_with("pytorch_model");
        is_torch || absl::StrContains(name, ".safetensors")) {
      const WeightFormat& format = kWeightFormats[is_torch ? 1 : 0];
      return Invalid(folder.native(), ": has ", name, " but neither ",
                     format.single_file, " nor ", format.index_file,
                     "; download the whole model");
    }
    if (name.ends_with("model.bin") ||
        std::ranges::count(kExtensions, path.extension().native()) > 0) {
      return Invalid(path.native(),
                     ": only safetensors and pytorch_model.bin can be read; "
                     "save the model "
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

bool HasWeights(const fs::path& folder) {
  return std::ranges::any_of(kWeightFormats, [&](const WeightFormat& format) {
    return IsPresent(folder / format.single_file) ||
           IsPresent(folder / format.index_file);
  });
}

absl::StatusOr<io::RawTensors> OpenWeights(const fs::path& folder) {
  for (const WeightFormat& format : kWeightFormats) {
    if (IsPresent(folder / format.single_file))
      return format.open(folder / format.single_file);
    if (IsPresent(folder / format.index_file))
      return OpenIndexed(folder, format);
  }
  return ExplainMissingWeights(folder);
}

absl::StatusOr<std::vector<std::string>> ListIndexedFiles(
    const fs::path& index) {
  SW_ASSIGN_OR_RETURN(const NamesByFile names_by_file, ReadIndex(index));
  const auto files = std::views::keys(names_by_file);
  return std::vector<std::string>(files.begin(), files.end());
}

bool IsWeightFile(const std::string& name) {
  return name == kSingleFile || name == kIndexFile ||
         fnmatch("model-[0-9]*-of-[0-9]*.safetensors", name.c_str(), 0) == 0;
}

absl::Status WriteWeights(const fs::path& folder,
                          const std::vector<io::EncodedTensor>& tensors,
                          int64_t max_file_bytes) {
  std::vector<std::vector<io::EncodedTensor>> shards;
  int64_t shard_bytes = 0;
  int64_t total_bytes = 0;
  for (const io::EncodedTensor& tensor : tensors) {
    const int64_t bytes = tensor.bytes();
    if (shards.empty() || shard_bytes + bytes > max_file_bytes) {
      shards.emplace_back();
      shard_bytes = 0;
    }
    shards.back().push_back(tensor);
    shard_bytes += bytes;
    total_bytes += bytes;
  }
  const auto write = [&](std::string_view file,
                         const std::vector<io::EncodedTensor>& shard) {
    return io::WriteFile(folder / file, [&](const io::Append& append) {
      return io::AppendSafetensors(shard, append);
    });
  };
  if (shards.size() <= 1) return write(kSingleFile, tensors);
  io::Json index = {{"metadata", {{"total_size", total_bytes}}}};
  for (size_t i = 0; i < shards.size(); ++i) {
    const std::string file =
        absl::StrFormat("model-%05d-of-%05d.safetensors", i + 1, shards.size());
    SW_RETURN_IF_ERROR(write(file, shards[i]));
    for (const io::EncodedTensor& tensor : shards[i]) {
      index["weight_map"][tensor.name] = file;
    }
  }
  return io::WriteFile(folder / kIndexFile, index.dump(2) + "\n");
}

}  // namespace shardwright::hf
