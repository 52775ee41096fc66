#include "shardwright/hub/repository.h"

#include <algorithm>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/hub/retry.h"
#include "shardwright/io/json.h"

namespace shardwright::hub {
namespace {

constexpr int kFirstTries = 3;

constexpr const char* kCommitHeader = "x-repo-commit";
// A redirect to a CDN describes the file in these two.
constexpr const char* kLinkedEtag = "x-linked-etag";
constexpr const char* kLinkedSize = "x-linked-size";

bool DescribesLinkedFile(const HttpResponse& response) {
  return response.status < 400 && response.headers.contains(kLinkedEtag) &&
         response.headers.contains(kLinkedSize);
}

bool DescribesFile(const HttpResponse& response) {
  return response.ok() || DescribesLinkedFile(response);
}

std::string EtagOf(const HttpResponse& response) {
  const std::string header = response.Header(
      response.headers.contains(kLinkedEtag) ? kLinkedEtag : "etag");
  return std::string(absl::StripSuffix(
      absl::StripPrefix(absl::StripPrefix(header, "W/"), "\""), "\""));
}

// An ETag becomes the name of a blob.
bool IsFileName(std::string_view etag) {
  constexpr size_t kLongest = 200;
  return StaysInside(etag) && !absl::StrContains(etag, '/') &&
         etag.size() <= kLongest;
}

}  // namespace

Repository::Repository(Name name, const Settings& settings, Observer& observer)
    : name_(std::move(name)),
      settings_(settings),
      observer_(observer),
      cache_(settings, name_.repository),
      client_(settings) {}

absl::Status Repository::Open(const std::string& file) {
  first_file_ = file;
  if (name_.commit.empty() || !Has(file)) Connect();
  if (unreachable_.ok() || Has(file)) return Fetch({&file, 1}, Need::kRequired);
  return absl::NotFoundError(absl::StrCat("it is not in the cache (",
                                          settings_.cache.native(), "), and ",
                                          unreachable_.message()));
}

bool Repository::Has(const std::string& file) const {
  return !name_.commit.empty() && cache_.Has(name_.commit, file);
}

bool Repository::Knows(const std::string& file) const {
  return Has(file) || absent_.contains(file) ||
         cache_.IsAbsent(name_.commit, file);
}

void Repository::Connect() {
  if (std::exchange(has_tried_hub_, true)) return;
  const bool is_pinned = !name_.commit.empty();
  const std::string cached =
      is_pinned ? name_.commit : cache_.CommitOf(name_.revision);
  const bool has_copy = !cached.empty() && cache_.Has(cached, first_file_);

  const auto ask = [&]() -> absl::Status {
    if (settings_.offline) return Invalid("HF_HUB_OFFLINE is set");
    // Neither a machine with no network nor a mistyped path should wait long.
    SW_ASSIGN_OR_RETURN(const HttpResponse response,
                        Head(first_file_, has_copy ? 1 : kFirstTries));
    if (!DescribesFile(response)) return ExplainRefusal(response, first_file_);
    if (is_pinned) return absl::OkStatus();
    if (!IsCommit(response.Header(kCommitHeader))) {
      return Invalid(HostOf(settings_.endpoint),
                     " names no commit, so it is not a hub; check HF_ENDPOINT "
                     "and your proxy");
    }
    name_.commit = response.Header(kCommitHeader);
    is_latest_ = true;
    return absl::OkStatus();
  };
  unreachable_ = ask();
  if (unreachable_.ok()) return;
  name_.commit = cached;
  if (has_copy && !settings_.offline) {
    observer_.OnWarning(absl::StrCat("using the cached copy of ",
                                     name_.repository, ", as ",
                                     unreachable_.message()));
  }
}

bool Repository::Reconnect() {
  if (unreachable_.ok() || settings_.offline || name_.commit.empty())
    return false;
  const absl::StatusOr<HttpResponse> response = Head(first_file_, kFirstTries);
  if (!response.ok() || !DescribesFile(*response)) return false;
  unreachable_ = absl::OkStatus();
  return true;
}

std::string Repository::UrlOf(const std::string& file) const {
  return absl::StrCat(
      settings_.endpoint, "/", name_.repository, "/resolve/",
      name_.commit.empty() ? EscapeForUrl(name_.revision) : name_.commit, "/",
      EscapeForUrl(file, "/"));
}

absl::StatusOr<HttpResponse> Repository::Head(const std::string& file,
                                              int tries) {
  Retry retry(settings_, observer_, tries);
  absl::StatusOr<HttpResponse> response;
  do {
    response =
        client_.Send({.url = UrlOf(file), .is_final = DescribesLinkedFile});
  } while (retry.After(response));
  return response;
}

// No text of the server's is repeated, as it might quote the request.
absl::Status Repository::ExplainRefusal(const HttpResponse& response,
                                        const std::string& file) const {
  const std::string host = HostOf(settings_.endpoint);
  const std::string code = response.Header("x-error-code");
  const bool has_token = !settings_.token.empty();
  if (code == "GatedRepo") {
    return Invalid("the model is gated; accept its terms at ", host, "/",
                   name_.repository,
                   has_token ? ", with the account that your token is of"
                             : ", and set HF_TOKEN to a token of that account");
  }
  if (code == "RevisionNotFound") {
    return Invalid(host, " has the model, but no revision '",
                   name_.commit.empty() ? name_.revision : name_.commit, "'");
  }
  if (code == "EntryNotFound") {
    return Invalid("the repository on ", host, " has no ", file,
                   ", so it is not a whole model for transformers");
  }
  if (response.status == 401 && has_token && code != "RepoNotFound") {
    return Invalid(host,
                   " does not accept your token (HTTP status 401); set "
                   "HF_TOKEN to a valid one");
  }
  if (response.status == 401 || response.status == 403 ||
      response.status == 404) {
    return Invalid(host, " has no such model",
                   has_token ? " that your token may read" : " in public",
                   " (HTTP status ", response.status, "); check the name",
                   has_token ? "" : ", or set HF_TOKEN for a private one");
  }
  return Internal(host, " answers with HTTP status ", response.status);
}

absl::StatusOr<std::optional<RemoteFile>> Repository::Describe(
    const std::string& file) {
  SW_ASSIGN_OR_RETURN(const HttpResponse response, Head(file, Retry::kTries));
  if (response.status == 404) {
    absent_.insert(file);
    // A mirror's plain 404 may mean only that it does not carry the file, and
    // the mark would hide the file from transformers for good.
    if (response.Header(kCommitHeader) == name_.commit) {
      cache_.MarkAbsent(name_.commit, file);
    }
    return std::nullopt;
  }
  if (!DescribesFile(response)) return ExplainRefusal(response, file);
  RemoteFile remote{file, UrlOf(file), EtagOf(response)};
  const std::string size = response.Header(
      response.headers.contains(kLinkedSize) ? kLinkedSize : "content-length");
  if (!IsFileName(remote.etag) || !absl::SimpleAtoi(size, &remote.size) ||
      remote.size < 0) {
    return Internal(HostOf(settings_.endpoint),
                    " gives no usable ETag or size; check HF_ENDPOINT and your "
                    "proxy");
  }
  return remote;
}

absl::Status Repository::CheckRoom(std::span<const RemoteFile> files) const {
  // The limit on each file keeps the sum from overflowing.
  constexpr int64_t kLargest = int64_t{1} << 44;
  int64_t needed = 0;
  for (const RemoteFile& file : files) {
    needed += std::min(kLargest, BytesToDownload(file, cache_.Blob(file.etag)));
  }
  std::error_code error;
  const uintmax_t room =
      std::filesystem::space(cache_.Blob(""), error).available;
  if (error || std::cmp_less_equal(needed, room)) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the download needs ", FormatBytes(needed), ", and ",
      settings_.cache.native(), " has ",
      FormatBytes(static_cast<int64_t>(room)),
      " free; make room, or set HF_HUB_CACHE to a folder on another disk"));
}

absl::Status Repository::Store(const RemoteFile& file) {
  return cache_.WithLock(
      file.etag, [&] { return observer_.OnWait(file.name); },
      [&] {
        if (Has(file.name)) return absl::OkStatus();
        SW_RETURN_IF_ERROR(Download(file, cache_.Blob(file.etag), client_,
                                    Retry(settings_, observer_), observer_));
        return cache_.Link(file.etag, name_.commit, file.name);
      });
}

absl::Status Repository::Fetch(std::span<const std::string> files, Need need) {
  std::vector<RemoteFile> lacking;
  for (const std::string& file : files) {
    if (!StaysInside(file)) {
      return Invalid(io::Show(file), " is not a file inside the repository");
    }
    if (Has(file) || (need == Need::kOptional && Knows(file))) continue;
    Connect();
    if (!unreachable_.ok()) {
      if (need == Need::kOptional) continue;
      return Invalid(file, " is not in the cache (", settings_.cache.native(),
                     "), and ", unreachable_.message());
    }
    const absl::StatusOr<std::optional<RemoteFile>> remote = Describe(file);
    SW_RETURN_IF_ERROR(WithContext(remote.status(), file));
    if (const std::optional<RemoteFile>& found = *remote) {
      lacking.push_back(*found);
    } else if (need == Need::kRequired) {
      return Invalid("the repository has no ", file);
    }
  }
  if (lacking.empty()) return absl::OkStatus();
  SW_RETURN_IF_ERROR(cache_.MakeFolders());
  SW_RETURN_IF_ERROR(CheckRoom(lacking));
  for (const RemoteFile& file : lacking) {
    SW_RETURN_IF_ERROR(WithContext(Store(file), file.name));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> Repository::List(
    const std::string& folder) {
  std::vector<std::string> files;
  Connect();
  if (!unreachable_.ok()) return files;
  std::string body;
  const HttpRequest request{
      .url = absl::StrCat(settings_.endpoint, "/api/models/", name_.repository,
                          "/tree/", name_.commit, "/", EscapeForUrl(folder)),
      .receive = [&](const HttpResponse& /*response*/, std::string_view piece) {
        body += piece;
        return std::ssize(body) <= io::kMaxJsonBytes
                   ? absl::OkStatus()
                   : Internal("the list of ", folder, " is too long");
      }};
  Retry retry(settings_, observer_);
  absl::StatusOr<HttpResponse> response;
  do {
    body.clear();
    response = client_.Send(request);
    // A server that has no listings says so with this status.
    if (response.ok() && response->status == 501) return files;
  } while (retry.After(response));
  SW_RETURN_IF_ERROR(response.status());
  const io::Json entries = io::ParseJson(body).value_or(io::Json());
  for (const io::Json& entry : entries) {
    const io::Json& path = io::Member(entry, "path");
    if (io::Member(entry, "type") == "file" && path.is_string() &&
        path.get<std::string>().starts_with(folder + "/")) {
      files.push_back(path);
    }
  }
  return files;
}

void Repository::Remember(bool complete) const {
  if (is_latest_ && (complete || cache_.CommitOf(name_.revision).empty())) {
    cache_.SetCommit(name_.revision, name_.commit);
  }
}

}  // namespace shardwright::hub
