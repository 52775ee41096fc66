#ifndef SHARDWRIGHT_HUB_REPOSITORY_H_
#define SHARDWRIGHT_HUB_REPOSITORY_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/hub/cache.h"
#include "shardwright/hub/download.h"
#include "shardwright/hub/http.h"
#include "shardwright/hub/name.h"
#include "shardwright/hub/observer.h"
#include "shardwright/hub/settings.h"

namespace shardwright::hub {

// One commit of a model on the hub, whose files come into the cache on request.
// It asks the hub nothing that the cache can answer. If the hub cannot be used
// at the first request, it warns and goes on with the cache alone.
//
//   Repository repository(name, settings, observer);
//   SW_RETURN_IF_ERROR(repository.Open("config.json"));
//   SW_RETURN_IF_ERROR(repository.Fetch(files, Repository::Need::kRequired));
//   ... read them in repository.folder() ...
class Repository {
 public:
  enum class Need : uint8_t { kRequired, kOptional };

  // `observer` must outlive it.
  Repository(Name name, const Settings& settings, Observer& observer);

  // Finds the commit, and fetches `file`, which every model has. It comes
  // before any other call. A model that neither the hub nor the cache can give
  // is kNotFound, with the reason.
  absl::Status Open(const std::string& file);

  // Once it is open, the name has the commit.
  const Name& name() const { return name_; }
  std::filesystem::path folder() const { return cache_.Snapshot(name_.commit); }

  bool Has(const std::string& file) const;
  // Whether the file is in the cache, or is known to be absent from the hub.
  bool Knows(const std::string& file) const;
  // Returns why only the cache is used, or OK.
  const absl::Status& unreachable() const { return unreachable_; }

  // Asks the hub again, with patience, for a cached copy that has proved too
  // little. Returns whether the hub is now in reach and was not before.
  bool Reconnect();

  // Downloads those of `files` that the cache lacks, if the disk has room for
  // them all. An optional one is passed over if the hub has none or is out of
  // reach.
  absl::Status Fetch(std::span<const std::string> files, Need need);

  // Returns the paths of the files in a folder of the repository. The result is
  // empty if the hub does not say, as many mirrors do not.
  absl::StatusOr<std::vector<std::string>> List(const std::string& folder);

  // Records the commit as that of the revision, for use with no network. Unless
  // the snapshot is `complete`, an earlier commit keeps that place.
  void Remember(bool complete) const;

 private:
  // Makes the first request, unless it has been made.
  void Connect();
  std::string UrlOf(const std::string& file) const;
  absl::StatusOr<HttpResponse> Head(const std::string& file, int tries);
  absl::Status ExplainRefusal(const HttpResponse& response,
                              const std::string& file) const;
  // Returns nothing if the hub has no such file.
  absl::StatusOr<std::optional<RemoteFile>> Describe(const std::string& file);
  absl::Status CheckRoom(std::span<const RemoteFile> files) const;
  absl::Status Store(const RemoteFile& file);

  Name name_;
  Settings settings_;
  Observer& observer_;
  Cache cache_;
  HttpClient client_;
  std::string first_file_;
  bool has_tried_hub_ = false;
  bool is_latest_ = false;  // The hub has just said that this is the revision.
  absl::Status unreachable_;
  std::set<std::string> absent_;
};

}  // namespace shardwright::hub

#endif  // SHARDWRIGHT_HUB_REPOSITORY_H_
