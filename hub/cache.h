// One model's part of the cache that huggingface_hub keeps:
//
//   models--ORG--NAME/blobs/ETAG             a file's content
//                     blobs/ETAG.incomplete  the start of it
//                     snapshots/COMMIT/FILE  a relative link to a blob
//                     .no_exist/COMMIT/FILE  a mark for a file that is absent
//                     refs/REVISION          the commit of a branch or a tag
//   .locks/models--ORG--NAME/ETAG.lock       locked by whoever writes the blob

#ifndef SHARDWRIGHT_HUB_CACHE_H_
#define SHARDWRIGHT_HUB_CACHE_H_

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "shardwright/hub/settings.h"

namespace shardwright::hub {

// Each name that the methods take must be one that StaysInside accepts.
class Cache {
 public:
  Cache(const Settings& settings, std::string_view repository);

  std::filesystem::path Blob(std::string_view etag) const;
  std::filesystem::path Snapshot(std::string_view commit) const;

  bool Has(std::string_view commit, std::string_view file) const;
  bool IsAbsent(std::string_view commit, std::string_view file) const;
  // Returns "" if the cache does not know the revision.
  std::string CommitOf(std::string_view revision) const;

  // These two only save later requests, so a cache may refuse them.
  void MarkAbsent(std::string_view commit, std::string_view file) const;
  void SetCommit(std::string_view revision, std::string_view commit) const;

  // Makes the folders that WithLock and blobs need.
  absl::Status MakeFolders() const;

  // Runs `work` while no other process writes the blob. Until then it calls
  // `wait` again and again, and an error from that ends the wait.
  absl::Status WithLock(std::string_view etag,
                        const std::function<absl::Status()>& wait,
                        const std::function<absl::Status()>& work) const;

  // Puts a whole blob into a snapshot.
  absl::Status Link(std::string_view etag, std::string_view commit,
                    std::string_view file) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
  bool makes_links_;
};

}  // namespace shardwright::hub

#endif  // SHARDWRIGHT_HUB_CACHE_H_
