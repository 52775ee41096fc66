#include "shardwright/hub/download.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/hub/digest.h"
#include "shardwright/io/output.h"

namespace shardwright::hub {
namespace {

namespace fs = std::filesystem;

fs::path PartialOf(fs::path blob) { return blob += ".incomplete"; }

std::optional<int64_t> SizeOnDisk(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  return error ? std::nullopt : std::optional<int64_t>(size);
}

absl::Status CannotWrite(const fs::path& path) {
  return Internal("cannot write ", path.native(), ": ", std::strerror(errno));
}

// Asks for the file from byte `done` on, and advances that as pieces come.
absl::StatusOr<HttpResponse> RequestRest(const RemoteFile& file,
                                         const fs::path& partial, int64_t& done,
                                         HttpClient& client,
                                         Observer& observer) {
  // Each piece is written at its own offset. So where locks do not reach across
  // machines, two processes only write the same bytes twice.
  const int descriptor =
      open(partial.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) return CannotWrite(partial);
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  if (done == file.size) return HttpResponse{.status = 200};

  bool is_first = true;
  const auto receive = [&](const HttpResponse& response,
                           std::string_view piece) -> absl::Status {
    if (std::exchange(is_first, false) && response.status != 206) done = 0;
    if (std::ssize(piece) > file.size - done) {
      return absl::DataLossError("it is longer than the hub says");
    }
    while (!piece.empty()) {
      const ssize_t count =
          pwrite(descriptor, piece.data(), piece.size(), done);
      if (count < 0) return CannotWrite(partial);
      piece.remove_prefix(count);
      done += count;
    }
    return observer.OnProgress(file.name, done, file.size);
  };
  SW_ASSIGN_OR_RETURN(
      HttpResponse response,
      client.Send({.url = file.url, .offset = done, .receive = receive}));
  if (response.status == 416) {
    return absl::DataLossError("it is shorter than the hub says");
  }
  if (response.ok() && done < file.size) {
    return absl::UnavailableError("the download ended early");
  }
  return response;
}

// Fills `partial`, and checks it. Wrong content is kDataLoss.
absl::Status Complete(const RemoteFile& file, const fs::path& partial,
                      HttpClient& client, Retry& retry, Observer& observer) {
  int64_t done = SizeOnDisk(partial).value_or(0);
  if (done > file.size) {
    return absl::DataLossError("it is longer than the hub says");
  }
  SW_RETURN_IF_ERROR(observer.OnProgress(file.name, done, file.size));
  absl::StatusOr<HttpResponse> response;
  int64_t furthest = done;
  do {
    response = RequestRest(file, partial, done, client, observer);
    if (done > furthest) retry.Reset();
    furthest = std::max(furthest, done);
  } while (retry.After(response));
  if (absl::IsUnavailable(response.status())) {
    return Internal(response.status().message(), "; ", FormatBytes(furthest),
                    " of ", FormatBytes(file.size),
                    " have come, and the same command goes on from there");
  }
  SW_RETURN_IF_ERROR(response.status());
  if (!response->ok()) {
    return Internal("the download was refused (HTTP status ", response->status,
                    ")");
  }
  if (!IsDigest(file.etag)) {
    observer.OnWarning("the hub gives no checksum of " + file.name +
                       ", so only its size is checked");
    return absl::OkStatus();
  }
  SW_ASSIGN_OR_RETURN(const bool matches, HasDigest(partial, file.etag));
  if (matches) return absl::OkStatus();
  return absl::DataLossError("it does not match the hub's checksum");
}

}  // namespace

int64_t BytesToDownload(const RemoteFile& file, const fs::path& blob) {
  if (SizeOnDisk(blob) == file.size) return 0;
  const int64_t done = SizeOnDisk(PartialOf(blob)).value_or(0);
  return done > file.size ? file.size : file.size - done;
}

absl::Status Download(const RemoteFile& file, const fs::path& blob,
                      HttpClient& client, Retry retry, Observer& observer) {
  if (SizeOnDisk(blob) == file.size) return absl::OkStatus();
  const fs::path partial = PartialOf(blob);
  std::error_code error;
  absl::Status status = Complete(file, partial, client, retry, observer);
  // The damage may be in what an earlier download left.
  if (absl::IsDataLoss(status)) {
    observer.OnWarning(absl::StrCat(file.name, ": ", status.message(),
                                    "; downloading it afresh"));
    fs::remove(partial, error);
    status = Complete(file, partial, client, retry, observer);
  }
  if (absl::IsDataLoss(status)) {
    fs::remove(partial, error);
    return Internal(status.message(),
                    ", twice; a proxy or a mirror may have a damaged copy");
  }
  if (status.ok()) status = io::Sync(partial);
  if (status.ok() && rename(partial.c_str(), blob.c_str()) != 0) {
    status = CannotWrite(blob);
  }
  // A process that our lock does not reach may have finished first.
  return SizeOnDisk(blob) == file.size ? absl::OkStatus() : status;
}

}  // namespace shardwright::hub
