#include "shardwright/tests/hub/local_hub.h"

#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "openssl/evp.h"

namespace shardwright::testing {
namespace {

std::string HexDigest(const EVP_MD* kind, const std::string& bytes) {
  std::string digest(EVP_MD_get_size(kind), '\0');
  EVP_Digest(bytes.data(), bytes.size(),
             reinterpret_cast<unsigned char*>(digest.data()), nullptr, kind,
             nullptr);
  return absl::BytesToHexString(digest);
}

std::pair<std::string, std::string> SplitAtSlash(std::string_view path) {
  return absl::StrSplit(path, absl::MaxSplits('/', 1));
}

Reply Content(const Request& request, const std::string& content) {
  if (!request.headers.contains("range")) return {.body = content};
  const size_t start = std::stoul(request.headers.at("range").substr(6));
  if (start >= content.size()) return {.status = 416};
  return {
      206,
      {{"Content-Range", absl::StrCat("bytes ", start, "-", content.size() - 1,
                                      "/", content.size())}},
      content.substr(start)};
}

}  // namespace

LocalHub::LocalHub()
    : hub_(std::bind_front(&LocalHub::Answer, this)),
      cdn_(std::bind_front(&LocalHub::Answer, this)) {}

std::string LocalHub::Commit(const Files& files, const std::string& branch) {
  const std::scoped_lock lock(mutex_);
  const std::string commit =
      HexDigest(EVP_sha1(), absl::StrCat(commits_.size()));
  commits_[commit] = files;
  branches_[absl::StrReplaceAll(branch, {{"/", "%2F"}})] = commit;
  return branches_[commit] = commit;
}

void LocalHub::SetFault(Fault fault) {
  const std::scoped_lock lock(mutex_);
  fault_ = std::move(fault);
}

std::vector<std::string> LocalHub::TakeDownloads() {
  std::vector<std::string> names;
  for (Server* server : {&hub_, &cdn_}) {
    for (Request& request : server->TakeRequests()) {
      std::string_view path = request.path;
      if (request.method != "GET" || !absl::ConsumePrefix(&path, "/content/")) {
        continue;
      }
      const std::string range = request.headers["range"];
      names.push_back(absl::StrCat(SplitAtSlash(path).second,
                                   range.empty() ? "" : " ", range));
    }
  }
  return names;
}

std::map<std::string, std::string> LocalHub::Environment(
    const std::string& home) const {
  return {{"HF_ENDPOINT", hub_.url()},
          {"HF_HOME", home},
          {"HF_HUB_OFFLINE", "0"},
          {"no_proxy", "*"}};
}

Reply LocalHub::Answer(const Request& request) {
  const std::scoped_lock lock(mutex_);
  std::string_view path = request.path;
  Reply reply = {401, {{"X-Error-Code", "RepoNotFound"}}};
  if (absl::ConsumePrefix(&path, "/org/tiny/resolve/")) {
    const auto [revision, file] = SplitAtSlash(path);
    reply = Resolve(revision, file);
  } else if (absl::ConsumePrefix(&path, "/content/")) {
    const auto [commit, file] = SplitAtSlash(path);
    reply = Content(request, commits_[commit][file]);
  } else if (absl::ConsumePrefix(&path, "/api/models/org/tiny/tree/")) {
    const auto [commit, folder] = SplitAtSlash(path);
    reply = List(commit, folder);
  }
  if (fault_) fault_(request, reply);
  return reply;
}

Reply LocalHub::Resolve(const std::string& revision,
                        const std::string& file) const {
  if (!branches_.contains(revision)) {
    return {404, {{"X-Error-Code", "RevisionNotFound"}}};
  }
  const std::string& commit = branches_.at(revision);
  if (!commits_.at(commit).contains(file)) {
    return {404,
            {{"X-Error-Code", "EntryNotFound"}, {"X-Repo-Commit", commit}}};
  }
  const std::string& content = commits_.at(commit).at(file);
  const std::string size = absl::StrCat(content.size());
  const std::string path = absl::StrCat("/content/", commit, "/", file);
  if (file.ends_with(".safetensors")) {
    return {302,
            {{"Location", cdn_.url() + path},
             {"X-Repo-Commit", commit},
             {"X-Linked-Size", size},
             {"X-Linked-ETag", '"' + HexDigest(EVP_sha256(), content) + '"'}}};
  }
  const std::string blob = "blob " + size + '\0' + content;
  return {307,
          {{"Location", path},
           {"X-Repo-Commit", commit},
           {"X-Linked-ETag", '"' + HexDigest(EVP_sha1(), blob) + '"'}},
          "Temporary Redirect"};
}

Reply LocalHub::List(const std::string& commit,
                     const std::string& folder) const {
  std::vector<std::string> entries;
  for (const auto& [name, content] : commits_.at(commit)) {
    if (!name.starts_with(folder + "/")) continue;
    entries.push_back(R"({"type": "file", "path": ")" + name + "\"}");
  }
  if (entries.empty()) return {.status = 404};
  return {.body = "[" + absl::StrJoin(entries, ",") + "]"};
}

}  // namespace shardwright::testing
