#include "shardwright/hub/repository.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/base/status.h"
#include "shardwright/tests/hub/local_hub.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/readers/mutator.h"

namespace shardwright::hub {
namespace {

namespace fs = std::filesystem;
using testing::CheckRefused;
using testing::Must;
using testing::Reply;
using testing::Request;
using Strings = std::vector<std::string>;

// They are from `git hash-object` and `sha256sum`.
constexpr const char* kConfigBlob =
    "models--org--tiny/blobs/9e26dfeeb6e641a33dae4961196235bdb965b21b";
constexpr const char* kWeightsEtag =
    "84d89877f0d4041efb6bf91a16f0248f2fd573e6af05c19f96bedb9f882f7882";
constexpr const char* kWeights = "0123456789";

bool IsForWeights(const Request& request) {
  return request.method == "GET" && request.path.starts_with("/content/") &&
         request.path.ends_with(".safetensors");
}

void CheckSays(const absl::Status& status, std::string_view part) {
  CAPTURE(status);
  CHECK(absl::StrContains(status.message(), part));
}

class Downloader : public Observer {
 public:
  absl::Status OnProgress(std::string_view /*file*/, int64_t /*done*/,
                          int64_t /*size*/) override {
    return absl::OkStatus();
  }
  absl::Status OnWait(std::string_view /*file*/) override { return on_wait_(); }
  void OnWarning(std::string_view message) override { warnings_ += message; }

 protected:
  Downloader() { setenv("no_proxy", "*", 1); }

  absl::Status Get(const std::string& name = "org/tiny",
                   const std::string& file = "model.safetensors") {
    Repository repository(*Name::Parse(name), settings_, *this);
    SW_RETURN_IF_ERROR(repository.Open("config.json"));
    SW_RETURN_IF_ERROR(
        repository.Fetch(Strings{"absent.txt"}, Repository::Need::kOptional));
    SW_RETURN_IF_ERROR(
        repository.Fetch(Strings{file}, Repository::Need::kRequired));
    repository.Remember(/*complete=*/true);
    snapshot_ = repository.folder();
    return absl::OkStatus();
  }

  std::string Weights() const {
    return cache_.Read(fs::relative(snapshot_, cache_.path()).native() +
                       "/model.safetensors");
  }

  testing::LocalHub hub_;
  std::string commit_ =
      hub_.Commit({{"config.json", "{}"}, {"model.safetensors", kWeights}});
  testing::Scratch cache_;
  std::string blob_ = std::string("models--org--tiny/blobs/") + kWeightsEtag;
  Settings settings_{.endpoint = hub_.hub().url(),
                     .cache = cache_.path(),
                     .retry_delay = std::chrono::milliseconds(0)};
  std::function<absl::Status()> on_wait_;
  std::string warnings_;
  fs::path snapshot_;
};

TEST_CASE_METHOD(Downloader, "the cache is laid out as huggingface_hub's") {
  Must(Get());
  CHECK(cache_.Read(kConfigBlob) == "{}");
  CHECK(cache_.Read(blob_) == kWeights);
  CHECK(snapshot_ == cache_ / ("models--org--tiny/snapshots/" + commit_));
  CHECK(fs::read_symlink(snapshot_ / "model.safetensors") ==
        fs::path("../../blobs") / kWeightsEtag);
  CHECK(cache_.Read("models--org--tiny/refs/main") == commit_);
  CHECK(cache_.List("models--org--tiny/.no_exist/" + commit_) ==
        Strings{"absent.txt"});
  CHECK(cache_.List("models--org--tiny/blobs").size() == 2);
  CHECK(warnings_.empty());
}

TEST_CASE_METHOD(Downloader, "nothing is downloaded twice") {
  Must(Get());
  CHECK(hub_.TakeDownloads() == Strings{"config.json", "model.safetensors"});
  Must(Get("org/tiny@" + commit_));
  CHECK(hub_.hub().TakeRequests().empty());

  const std::string next = hub_.Commit(
      {{"config.json", "{ }"}, {"model.safetensors", kWeights}}, "refs/pr/1");
  Must(Get("org/tiny@refs/pr/1"));
  CHECK(hub_.TakeDownloads() == Strings{"config.json"});
  CHECK(cache_.Read("models--org--tiny/refs/refs/pr/1") == next);

  fs::remove(cache_ / blob_);
  Must(Get());
  CHECK(Weights() == kWeights);
}

TEST_CASE_METHOD(Downloader, "a cache without links holds the files") {
  settings_.makes_links = false;
  Must(Get());
  CHECK(!fs::is_symlink(snapshot_ / "model.safetensors"));
  CHECK(Weights() == kWeights);
}

TEST_CASE_METHOD(Downloader, "the token goes to the hub and not to the CDN") {
  settings_.token = "hf_secret";
  Must(Get());
  for (Request& request : hub_.hub().TakeRequests()) {
    CHECK(request.headers["authorization"] == "Bearer hf_secret");
  }
  const std::vector<Request> requests = hub_.cdn().TakeRequests();
  REQUIRE(requests.size() == 1);
  CHECK(!requests[0].headers.contains("authorization"));
}

TEST_CASE_METHOD(Downloader, "a download goes on from where it broke") {
  SECTION("in one command, however often") {
    hub_.SetFault([](const Request& request, Reply& reply) {
      if (IsForWeights(request)) reply.cut = 1;
    });
    Must(Get());
    const Strings downloads = hub_.TakeDownloads();
    CHECK(downloads.size() == 11);
    CHECK(downloads.back() == "model.safetensors bytes=9-");
  }
  SECTION("in the next command") {
    hub_.SetFault([](const Request& request, Reply& reply) {
      if (IsForWeights(request)) reply.cut = reply.status == 200 ? 4 : 0;
    });
    CheckSays(Get(), "4 B of 10 B have come");
    CHECK(cache_.Read(blob_ + ".incomplete") == "0123");
    hub_.SetFault(nullptr);
    hub_.TakeDownloads();
    Must(Get());
    CHECK(hub_.TakeDownloads() == Strings{"model.safetensors bytes=4-"});
  }
  SECTION("or from the start, if the server ignores ranges") {
    cache_.Write(blob_ + ".incomplete", "0123");
    hub_.SetFault([](const Request& request, Reply& reply) {
      if (IsForWeights(request)) reply = {.body = kWeights};
    });
    Must(Get());
    CHECK(warnings_.empty());
  }
  SECTION("or from the start, if what came is damaged") {
    cache_.Write(blob_ + ".incomplete", "x");
    Must(Get());
    CHECK(absl::StrContains(warnings_, "checksum"));
  }
  CHECK(Weights() == kWeights);
}

TEST_CASE_METHOD(Downloader, "a busy server is asked again") {
  int refusals = 0;
  hub_.SetFault([&](const Request& /*request*/, Reply& reply) {
    if (++refusals % 4 == 1) reply = {.status = refusals == 1 ? 429 : 503};
  });
  Must(Get());
  CHECK(Weights() == kWeights);
  CHECK(absl::StrContains(warnings_, "429"));
}

TEST_CASE_METHOD(Downloader, "wrong content never enters the cache") {
  for (const std::string file : {"config.json", "model.safetensors"}) {
    hub_.SetFault([&](const Request& request, Reply& reply) {
      if (reply.status == 200 && request.path.ends_with(file)) ++reply.body[0];
    });
    CheckSays(Get(), file + ": it does not match the hub's checksum");
    CHECK(cache_.List("models--org--tiny/blobs").size() ==
          (file == "config.json" ? 0 : 1));
  }
}

TEST_CASE_METHOD(Downloader, "a file that the disk cannot hold is refused") {
  hub_.SetFault([](const Request& /*request*/, Reply& reply) {
    if (reply.status == 302)
      reply.headers["X-Linked-Size"] = "9000000000000000";
  });
  const absl::Status status = Get();
  CHECK(absl::IsResourceExhausted(status));
  CheckSays(status, "HF_HUB_CACHE");
  CHECK(hub_.cdn().TakeRequests().empty());
}

TEST_CASE_METHOD(Downloader, "the holder of a blob's lock is waited for") {
  const std::string path = cache_.Write(
      absl::StrCat(".locks/models--org--tiny/", kWeightsEtag, ".lock"), "");
  const int lock = open(path.c_str(), O_RDWR);
  REQUIRE(flock(lock, LOCK_EX) == 0);
  on_wait_ = [] { return absl::CancelledError("stopped"); };
  CHECK(absl::IsCancelled(Get()));
  on_wait_ = [&] {
    cache_.Write(blob_, kWeights);
    close(lock);
    return absl::OkStatus();
  };
  Must(Get());
  CHECK(Weights() == kWeights);
  CHECK(hub_.cdn().TakeRequests().empty());
}

TEST_CASE_METHOD(Downloader, "the cache serves when the hub cannot") {
  settings_.offline = true;
  CheckSays(Get(), "HF_HUB_OFFLINE is set");
  CHECK(hub_.hub().TakeRequests().empty());
  settings_.offline = false;
  Must(Get());

  // Fetching only a later config must not hide the complete snapshot.
  hub_.Commit({{"config.json", "{ }"}});
  Repository later({"org/tiny"}, settings_, *this);
  Must(later.Open("config.json"));
  later.Remember(/*complete=*/false);

  hub_.SetFault([](const Request&, Reply& reply) { reply = {.status = 503}; });
  Must(Get());
  CHECK(snapshot_.filename() == commit_);
  CHECK(absl::StrContains(warnings_, "using the cached copy of org/tiny"));
  CheckRefused(Get("org/tiny", "other"), {"other is not in the cache", "503"});
}

TEST_CASE_METHOD(Downloader, "a mirror's plain 404 leaves no mark") {
  hub_.SetFault([](const Request& /*request*/, Reply& reply) {
    if (reply.status == 404) reply.headers.clear();
  });
  Must(Get());
  CHECK(!fs::exists(cache_ / "models--org--tiny/.no_exist"));
}

TEST_CASE_METHOD(Downloader, "a refusal says what to do") {
  CheckSays(Get("org/other"), "set HF_TOKEN for a private one");
  CheckSays(Get("org/tiny@v9"), "no revision 'v9'");
  const auto answer = [&](const Reply& refusal) {
    hub_.SetFault([=](const Request&, Reply& reply) { reply = refusal; });
    return Get();
  };
  CheckSays(answer({401, {{"X-Error-Code", "GatedRepo"}}}), "accept its terms");
  CheckSays(answer({.body = "<html>Log in</html>"}), "it is not a hub");
  CheckSays(answer({302, {{"Location", "/again"}}}), "more than 10 times");
  CheckSays(answer({302, {{"Location", "file://" + cache_.path()}}}), "HTTPS");
  settings_.token = "hf_secret";
  const absl::Status status = answer({401, {{"X-Error-Message", "hf_secret"}}});
  CheckSays(status, "does not accept your token");
  CHECK(!absl::StrContains(status.message(), "hf_secret"));
  CHECK(cache_.List().empty());
}

TEST_CASE_METHOD(Downloader, "no name from the server leaves the cache") {
  settings_.cache /= "a/b/c";
  for (const std::string header : {"X-Repo-Commit", "X-Linked-ETag"}) {
    hub_.SetFault([&](const Request& /*request*/, Reply& reply) {
      reply.headers[header] = "../../../escaped";
    });
    CheckSays(Get(), "check HF_ENDPOINT");
  }
  CHECK(cache_.List().empty());
  hub_.SetFault(nullptr);
  for (const std::string& file : Strings{"../../../escaped", cache_ / "file"}) {
    CheckRefused(Get("org/tiny", file), {"not a file inside"});
  }
}

TEST_CASE_METHOD(Downloader, "damaged replies give the file or an error") {
  testing::Mutator mutator(2);
  hub_.SetFault([&](const Request& /*request*/, Reply& reply) {
    if (mutator.Below(3) == 0) reply.body = mutator.Mutate(reply.body);
    // A damaged address could lead off this machine, and a damaged hash is
    // another file's or none.
    for (const char* name : {"X-Repo-Commit", "X-Linked-Size"}) {
      if (!reply.headers.contains(name) || mutator.Below(6) != 0) continue;
      reply.headers[name] = mutator.Mutate(reply.headers[name]);
      std::erase(reply.headers[name], '\n');
    }
  });
  int whole = 0;
  for (int i = 0; i < 150; ++i) {
    settings_.cache = cache_ / absl::StrCat(i);
    if (!Get().ok()) continue;
    ++whole;
    REQUIRE(Weights() == kWeights);
  }
  CHECK(whole > 10);
  CHECK(whole < 150);
  hub_.SetFault(nullptr);
}

}  // namespace
}  // namespace shardwright::hub
