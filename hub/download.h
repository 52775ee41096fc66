#ifndef SHARDWRIGHT_HUB_DOWNLOAD_H_
#define SHARDWRIGHT_HUB_DOWNLOAD_H_

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "shardwright/hub/http.h"
#include "shardwright/hub/observer.h"
#include "shardwright/hub/retry.h"

namespace shardwright::hub {

// What the hub says of a file.
struct RemoteFile {
  std::string name;
  std::string url;
  std::string etag;
  int64_t size = 0;
};

// Returns how many bytes Download has still to write for `blob`.
int64_t BytesToDownload(const RemoteFile& file,
                        const std::filesystem::path& blob);

// Goes on from what an earlier download left in `blob`.incomplete. The file
// becomes `blob` only once it has the right size and hash, and is on the disk.
// The caller holds the blob's lock.
absl::Status Download(const RemoteFile& file, const std::filesystem::path& blob,
                      HttpClient& client, Retry retry, Observer& observer);

}  // namespace shardwright::hub

#endif  // SHARDWRIGHT_HUB_DOWNLOAD_H_
