#include "shardwright/engine/checkpoint/checkpoint.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/engine/nf4_packing.h"
#include "shardwright/io/input.h"
#include "shardwright/io/json.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/ir/state.h"

namespace shardwright {
namespace {

namespace fs = std::filesystem;
using checkpoint::FileRecord;
using checkpoint::Manifest;

constexpr int64_t kPieceBytes = int64_t{4} << 20;

template <typename... Parts>
absl::Status Damage(const Parts&... parts) {
  return absl::DataLossError(absl::StrCat(parts...));
}

// A file that cannot be read now may well be whole, so that is no damage.
absl::Status Unreadable(const absl::Status& status) {
  return Internal(status.message(),
                  "; try again, or move this checkpoint away");
}

absl::StatusOr<io::InputFile> OpenFile(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error == std::errc::no_such_file_or_directory)
    return Damage(path.native(), ": ", error.message());
  if (size == 0) return Damage(path.native(), ": the file is empty");
  absl::StatusOr<io::InputFile> file = io::InputFile::Open(path);
  if (!file.ok()) return Unreadable(file.status());
  return file;
}

absl::Status CheckFile(const fs::path& folder, const FileRecord& expected) {
  SW_ASSIGN_OR_RETURN(const io::InputFile file,
                      OpenFile(folder / expected.name));
  if (file.size() != expected.bytes) {
    return Damage(file.path(), ": it has ", file.size(),
                  " bytes, and was written with ", expected.bytes);
  }
  FileRecord found;
  while (found.bytes < file.size()) {
    const absl::StatusOr<std::string> piece =
        file.ReadUpTo(found.bytes, kPieceBytes);
    if (!piece.ok()) return Unreadable(piece.status());
    found.Add(*piece);
  }
  if (found.crc32c == expected.crc32c) return absl::OkStatus();
  return Damage(file.path(), ": it does not match its checksum");
}

std::optional<nf4::Matrix> PackedForm(const ParameterState& parameter) {
  if (parameter.slots.size() != 1) return std::nullopt;
  return nf4::Matrix::Stored(parameter.slots[0], parameter.shape);
}

}  // namespace

class Checkpoint::Files {
 public:
  Files(fs::path folder, Manifest manifest)
      : folder_(std::move(folder)), manifest_(std::move(manifest)) {
    for (const ParameterState& parameter : manifest_.parameters) {
      parameters_[parameter.name] = &parameter;
    }
  }

  const fs::path& folder() const { return folder_; }
  const Manifest& manifest() const { return manifest_; }

  // Null if there is none.
  const ParameterState* Find(std::string_view name) const {
    const auto found = parameters_.find(name);
    return found == parameters_.end() ? nullptr : found->second;
  }

  // Checks this process's share of the files.
  absl::Status Check(const Job& job) {
    for (size_t i = job.process(); i < manifest_.files.size();
         i += job.processes()) {
      SW_RETURN_IF_ERROR(CheckFile(folder_, manifest_.files[i]));
    }
    for (int rank = job.process(); rank < manifest_.order.ranks;
         rank += job.processes()) {
      SW_RETURN_IF_ERROR(
          OpenFile(folder_ / checkpoint::ShardFile(rank)).status());
      const absl::Status status = Shard(rank).status();
      if (absl::IsInvalidArgument(status)) return Damage(status.message());
      if (!status.ok()) return Unreadable(status);
    }
    return absl::OkStatus();
  }

  // A process opens only the files that it reads from.
  absl::StatusOr<const io::StoredTensors*> Shard(int rank) {
    const std::scoped_lock lock(mutex_);
    if (!shards_.contains(rank)) {
      SW_ASSIGN_OR_RETURN(io::StoredTensors tensors, OpenShard(rank));
      shards_[rank] = std::move(tensors);
    }
    return &shards_[rank];
  }

 private:
  absl::StatusOr<io::StoredTensors> OpenShard(int rank) const {
    const std::string path = folder_ / checkpoint::ShardFile(rank);
    SW_ASSIGN_OR_RETURN(io::StoredTensors tensors, io::OpenSafetensors(path));
    for (const ParameterState& parameter : manifest_.parameters) {
      const auto& [name, shape, slots] = parameter;
      for (const std::string& slot : slots) {
        const int64_t count =
            manifest_.LayoutOf(parameter, slot).Saved(rank).count;
        const std::string tensor = checkpoint::TensorName(name, slot);
        const auto found = tensors.find(tensor);
        if (count > 0 &&
            (found == tensors.end() || found->second.shape != Shape{count})) {
          return Invalid(path, ": it lacks ", count, " elements of '", tensor,
                         "'");
        }
      }
    }
    return tensors;
  }

  fs::path folder_;
  Manifest manifest_;
  std::map<std::string_view, const ParameterState*> parameters_;
  std::mutex mutex_;
  std::map<int, io::StoredTensors> shards_;
};

absl::StatusOr<Manifest> Checkpoint::ReadManifest(const fs::path& folder) {
  if (std::error_code error; !fs::is_directory(folder, error)) {
    return Invalid(folder.string(), ": there is no such folder");
  }
  SW_ASSIGN_OR_RETURN(const io::InputFile file,
                      OpenFile(folder / checkpoint::kManifestFile));
  const absl::StatusOr<std::string> text = file.ReadUpTo(0, io::kMaxJsonBytes);
  if (!text.ok()) return Unreadable(text.status());
  absl::StatusOr<Manifest> manifest = checkpoint::ParseManifest(*text);
  SW_RETURN_IF_ERROR(WithContext(manifest.status(), file.path()));
  return manifest;
}

absl::StatusOr<Checkpoint> Checkpoint::Open(const fs::path& folder, Job& job) {
  const auto open = [&]() -> absl::StatusOr<Checkpoint> {
    SW_ASSIGN_OR_RETURN(Manifest manifest, ReadManifest(folder));
    auto files = std::make_shared<Files>(folder, std::move(manifest));
    SW_RETURN_IF_ERROR(files->Check(job));
    return Checkpoint(std::move(files));
  };
  absl::StatusOr<Checkpoint> checkpoint = open();
  SW_RETURN_IF_ERROR(job.Agree("checking a checkpoint", checkpoint.status()));
  return checkpoint;
}

const fs::path& Checkpoint::folder() const { return files_->folder(); }
const Manifest& Checkpoint::manifest() const { return files_->manifest(); }

absl::Status Checkpoint::Read(std::string_view name, std::string_view slot,
                              int64_t offset, std::span<float> values) const {
  const std::string tensor = checkpoint::TensorName(name, slot);
  const ParameterState* parameter = files_->Find(name);
  const std::optional<nf4::Matrix> packed =
      parameter != nullptr && slot == kMasterSlot ? PackedForm(*parameter)
                                                  : std::nullopt;
  if (parameter == nullptr ||
      (!packed && std::ranges::count(parameter->slots, slot) == 0)) {
    return Invalid(folder().string(), " has no '", tensor, "'");
  }
  const int64_t elements = SlotSize(parameter->shape, slot);
  if (offset < 0 || offset > elements - std::ssize(values)) {
    return Invalid("cannot read ", values.size(), " elements from ", offset,
                   " on of '", tensor, "', which has ", elements);
  }
  if (packed) {
    return nf4::Unpack(
        *packed,
        std::bind_front(&Checkpoint::Read, this, name, packed->storage()),
        offset, values);
  }
  const ParameterLayout layout = manifest().LayoutOf(*parameter, slot);
  while (!values.empty()) {
    const auto [rank, run] = layout.FindSaved(offset);
    const int64_t count = std::min(std::ssize(values), run.count);
    SW_ASSIGN_OR_RETURN(const io::StoredTensors* shard, files_->Shard(rank));
    SW_RETURN_IF_ERROR(shard->at(tensor).Read(run.offset, values.first(count)));
    values = values.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

WeightSource Checkpoint::weights() const {
  return [checkpoint = *this](std::string_view name, int64_t offset,
                              std::span<float> values) {
    return checkpoint.Read(name, kMasterSlot, offset, values);
  };
}

absl::Status Checkpoint::CheckMatches(
    const std::vector<ParameterState>& wanted) const {
  const auto other = [&](const char* what, const auto&... difference) {
    return Invalid(folder().string(), " is of another ", what, ": ",
                   difference...);
  };
  std::set<std::string_view> names;
  for (const auto& [name, shape, slots] : wanted) {
    names.insert(name);
    const ParameterState* saved = files_->Find(name);
    if (saved == nullptr) return other("model", "it has no '", name, "'");
    if (saved->shape != shape) {
      return other("model", "'", name, "' is ", ToString(saved->shape),
                   " there, and ", ToString(shape), " here");
    }
    if (saved->slots != slots) {
      const bool is_storage =
          PackedForm(*saved) || PackedForm({name, shape, slots});
      return other(is_storage ? "model.quantize" : "optimizer", "'", name,
                   "' has ", absl::StrJoin(saved->slots, ", "), " there, and ",
                   absl::StrJoin(slots, ", "), " here");
    }
  }
  for (const ParameterState& saved : manifest().parameters) {
    if (names.contains(saved.name)) continue;
    return other("model", "it also has '", saved.name, "'");
  }
  return absl::OkStatus();
}

absl::Status Checkpoint::LoadInto(Engine& engine,
                                  const std::set<std::string>& omitted) const {
  std::vector<ParameterState> wanted = engine.DescribeState();
  std::erase_if(wanted, [&](const ParameterState& parameter) {
    return omitted.contains(parameter.name);
  });
  SW_RETURN_IF_ERROR(CheckMatches(wanted));
  return engine.WriteState(std::bind_front(&Checkpoint::Read, this),
                           manifest().counts, omitted);
}

absl::Status LoadCheckpoint(Engine& engine, const fs::path& folder,
                            CallSite site) {
  SW_ASSIGN_OR_RETURN(const Checkpoint checkpoint,
                      At(site, Checkpoint::Open(folder, engine.job())));
  return At(site, checkpoint.LoadInto(engine));
}

}  // namespace shardwright
