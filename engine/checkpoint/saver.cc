#include "shardwright/engine/checkpoint/saver.h"

#include <atomic>
#include <chrono>
#include <future>
#include <optional>
#include <sstream>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/comm/deadline.h"
#include "shardwright/comm/job.h"
#include "shardwright/engine/checkpoint/manifest.h"
#include "shardwright/io/output.h"
#include "shardwright/io/safetensors.h"

namespace shardwright {
namespace {

namespace fs = std::filesystem;
using checkpoint::FileRecord;
using checkpoint::Manifest;

constexpr std::string_view kPurpose = "saving a checkpoint";
constexpr std::chrono::milliseconds kPollInterval(10);
// NFS remembers for up to a minute that a file was not there.
constexpr std::chrono::minutes kVisibleWithin(2);

struct Shard {
  io::StagedFile file;
  FileRecord record;
};

absl::StatusOr<Shard> WriteShard(const Engine& engine, const Manifest& manifest,
                                 int rank, const fs::path& folder) {
  struct Origin {
    std::string_view parameter;
    std::string_view slot;
    int64_t offset;
  };
  std::vector<io::TensorSpec> tensors;
  std::vector<DType> types;
  std::map<std::string, Origin, std::less<>> origins;
  // With the wider type first, every tensor is aligned.
  for (const DType type : {DType::kF32, DType::kBF16}) {
    for (const ParameterState& parameter : manifest.parameters) {
      const auto& [name, shape, slots] = parameter;
      for (const std::string& slot : slots) {
        const auto [offset, count] =
            manifest.LayoutOf(parameter, slot).Saved(rank);
        if (count == 0 || engine.StateType(name, slot) != type) continue;
        tensors.push_back({checkpoint::TensorName(name, slot), {count}});
        types.push_back(type);
        origins.emplace(tensors.back().name, Origin{name, slot, offset});
      }
    }
  }
  FileRecord record{checkpoint::ShardFile(rank)};
  SW_ASSIGN_OR_RETURN(io::StagedFile file,
                      io::StagedFile::Create(folder / record.name));
  SW_RETURN_IF_ERROR(io::AppendSafetensors(
      tensors, types,
      [&](std::string_view tensor, int64_t offset, std::span<float> values) {
        const Origin& origin = origins.find(tensor)->second;
        return engine.ReadState(rank, origin.parameter, origin.slot,
                                origin.offset + offset, values);
      },
      [&](std::string_view bytes) {
        record.Add(bytes);
        return file.Append(bytes);
      }));
  return Shard{std::move(file), std::move(record)};
}

bool IsFreeName(const std::string& name) {
  return !name.empty() && !name.starts_with('.') &&
         !name.starts_with("rank-") && name != checkpoint::kManifestFile &&
         name.find('/') == std::string::npos;
}

absl::Status CheckRequest(const fs::path& folder,
                          const CheckpointExtras& extras) {
  for (const auto& [name, content] : extras.files) {
    if (content.empty() || !IsFreeName(name)) {
      return Invalid("a checkpoint cannot hold ",
                     content.empty() ? "an empty" : "a", " file '", name, "'");
    }
  }
  for (const auto& [name, fill] : extras.large_files) {
    if (!IsFreeName(name) || extras.files.contains(name))
      return Invalid("a checkpoint cannot hold a file '", name, "'");
  }
  std::error_code error;
  if (!fs::exists(folder, error) ||
      (fs::is_directory(folder, error) && fs::is_empty(folder, error)) ||
      fs::exists(folder / checkpoint::ShardFile(0), error)) {
    return absl::OkStatus();
  }
  return Invalid(folder.string(),
                 " is there already and is not a checkpoint; name another "
                 "folder, or remove it");
}

}  // namespace

// A rank's file takes its name only when it is durable. So the leader learns
// from the folder when to commit, and no thread but the caller's uses the job.
class Saver::Save {
 public:
  Save(const Engine& engine, CheckpointExtras extras)
      : job_(engine.job()),
        extras_(std::move(extras)),
        manifest_{.counts = engine.counts(),
                  .order = engine.plan().order,
                  .parameters = engine.DescribeState(),
                  .metadata = extras_.metadata,
                  .parts = engine.DescribeParts()} {
    std::erase_if(manifest_.parameters, [&](const ParameterState& parameter) {
      return extras_.omitted.contains(parameter.name);
    });
  }

  ~Save() {
    patience_ = Patience::kNone;
    if (committed_.valid()) committed_.wait();
  }

  absl::Status Begin(const Engine& engine, const fs::path& folder) {
    staging_ = io::StagedFolder::PathFor(folder);
    SW_RETURN_IF_ERROR(job_.Agree(kPurpose, MakeFolder(folder)));
    SW_RETURN_IF_ERROR(job_.Agree(kPurpose, WriteShards(engine)));
    SW_RETURN_IF_ERROR(ShareRecords());
    constexpr auto kPolicy = std::launch::async | std::launch::deferred;
    synced_ = std::async(kPolicy, [this] { return Note(Sync()); }).share();
    committed_ = std::async(kPolicy, [this, synced = synced_] {
      SW_RETURN_IF_ERROR(synced.get());
      return job_.leads() ? Note(Commit()) : absl::OkStatus();
    });
    return absl::OkStatus();
  }

  bool failed() const { return failed_; }

  absl::Status Finish() {
    SW_RETURN_IF_ERROR(job_.Agree(kPurpose, synced_.get()));
    patience_ = Patience::kUntilVisible;
    return job_.Agree(kPurpose, committed_.get());
  }

 private:
  // How long to wait for the files of the other processes.
  enum class Patience : uint8_t { kEndless, kUntilVisible, kNone };

  absl::Status Note(absl::Status status) {
    if (!status.ok()) failed_ = true;
    return status;
  }

  absl::Status MakeFolder(const fs::path& folder) {
    if (!job_.leads()) return absl::OkStatus();
    SW_RETURN_IF_ERROR(CheckRequest(folder, extras_));
    SW_ASSIGN_OR_RETURN(folder_, io::StagedFolder::Create(folder));
    return absl::OkStatus();
  }

  absl::Status WriteShards(const Engine& engine) {
    std::vector<std::future<absl::StatusOr<Shard>>> writers;
    for (int rank = job_.process(); rank < manifest_.order.ranks;
         rank += job_.processes()) {
      writers.push_back(std::async(
          std::launch::async | std::launch::deferred,
          [&, rank] { return WriteShard(engine, manifest_, rank, staging_); }));
    }
    for (auto& writer : writers) {
      SW_ASSIGN_OR_RETURN(Shard shard, writer.get());
      shards_.push_back(std::move(shard));
    }
    return absl::OkStatus();
  }

  absl::Status ShareRecords() {
    std::string mine;
    for (const auto& [file, record] : shards_) {
      absl::StrAppend(&mine, record.name, " ", record.bytes, " ", record.crc32c,
                      "\n");
    }
    SW_ASSIGN_OR_RETURN(const std::vector<std::string> all,
                        job_.Exchange(kPurpose, mine));
    for (const std::string& text : all) {
      std::istringstream lines(text);
      for (FileRecord record;
           lines >> record.name >> record.bytes >> record.crc32c;) {
        manifest_.files.push_back(record);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Sync() {
    for (Shard& shard : shards_) SW_RETURN_IF_ERROR(shard.file.Commit());
    return absl::OkStatus();
  }

  absl::Status AwaitFile(const fs::path& path) const {
    std::optional<Deadline> deadline;
    for (std::error_code error; !fs::exists(path, error);) {
      if (!deadline && patience_ != Patience::kEndless) {
        deadline.emplace(kVisibleWithin);
      }
      if (patience_ == Patience::kNone || (deadline && deadline->passed())) {
        return Internal(path.string(), " did not appear");
      }
      std::this_thread::sleep_for(kPollInterval);
    }
    return absl::OkStatus();
  }

  absl::Status WriteLargeFile(const std::string& name) {
    FileRecord& record = manifest_.files.emplace_back(FileRecord{name});
    return io::WriteFile(staging_ / name, [&](const io::Append& append) {
      SW_RETURN_IF_ERROR(
          extras_.large_files.at(name)([&](std::string_view bytes) {
            record.Add(bytes);
            return append(bytes);
          }));
      if (record.bytes > 0) return absl::OkStatus();
      return Invalid("a checkpoint cannot hold an empty file '", name, "'");
    });
  }

  absl::Status Commit() {
    for (const FileRecord& shard : manifest_.files) {
      SW_RETURN_IF_ERROR(AwaitFile(staging_ / shard.name));
    }
    for (const auto& [name, content] : extras_.files) {
      SW_RETURN_IF_ERROR(io::WriteFile(staging_ / name, content));
      manifest_.files.push_back({name});
      manifest_.files.back().Add(content);
    }
    for (const auto& [name, fill] : extras_.large_files)
      SW_RETURN_IF_ERROR(WriteLargeFile(name));
    SW_RETURN_IF_ERROR(
        io::WriteFile(staging_ / checkpoint::kManifestFile, ToJson(manifest_)));
    SW_RETURN_IF_ERROR(folder_.Commit());
    return extras_.on_commit ? extras_.on_commit() : absl::OkStatus();
  }

  Job& job_;
  CheckpointExtras extras_;
  Manifest manifest_;
  fs::path staging_;
  io::StagedFolder folder_;    // The leader's.
  std::vector<Shard> shards_;  // Of this process.
  std::atomic<Patience> patience_ = Patience::kEndless;
  std::atomic<bool> failed_ = false;
  std::shared_future<absl::Status> synced_;
  std::future<absl::Status> committed_;
};

Saver::Saver() = default;
Saver::~Saver() = default;

absl::Status Saver::Begin(const Engine& engine, const fs::path& folder,
                          CheckpointExtras extras) {
  SW_RETURN_IF_ERROR(Finish());
  for (const auto& [name, shape, slots] : engine.DescribeState()) {
    if (slots.size() > 1 && extras.omitted.contains(name))
      return Invalid("a checkpoint cannot omit '", name, "', which trains");
  }
  auto save = std::make_unique<Save>(engine, std::move(extras));
  SW_RETURN_IF_ERROR(save->Begin(engine, folder));
  save_ = std::move(save);
  return absl::OkStatus();
}

bool Saver::HasFailed() const { return save_ && save_->failed(); }

absl::Status Saver::Finish() {
  const std::unique_ptr<Save> save = std::move(save_);
  return save ? save->Finish() : absl::OkStatus();
}

absl::Status SaveCheckpoint(const Engine& engine, const fs::path& folder,
                            CheckpointExtras extras, CallSite site) {
  Saver saver;
  SW_RETURN_IF_ERROR(At(site, saver.Begin(engine, folder, std::move(extras))));
  return saver.Finish();
}

}  // namespace shardwright
