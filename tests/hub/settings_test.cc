#include "shardwright/hub/settings.h"

#include <unistd.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/tests/io/testing.h"

namespace shardwright::hub {
namespace {

using testing::Must;

// Reads the settings with only these variables set.
absl::StatusOr<Settings> With(const std::map<std::string, std::string>& set) {
  std::vector<std::string> entries;
  entries.reserve(set.size());
  for (const auto& [name, value] : set) {
    entries.push_back(absl::StrCat(name, "=", value));
  }
  std::vector<char*> pointers(entries.size() + 1);
  for (size_t i = 0; i < entries.size(); ++i) pointers[i] = entries[i].data();
  char** const before = std::exchange(environ, pointers.data());
  absl::StatusOr<Settings> settings = Settings::FromEnvironment();
  environ = before;
  return settings;
}

TEST_CASE("the cache is where huggingface_hub has it") {
  std::map<std::string, std::string> set = {{"HOME", "/h"}, {"DISK", "/d"}};
  CHECK(Must(With(set)).cache == "/h/.cache/huggingface/hub");
  set["XDG_CACHE_HOME"] = "/x";
  CHECK(Must(With(set)).cache == "/x/huggingface/hub");
  set["HF_HOME"] = "~/hf";
  CHECK(Must(With(set)).cache == "/h/hf/hub");
  set["HUGGINGFACE_HUB_CACHE"] = "$DISK/old";
  CHECK(Must(With(set)).cache == "/d/old");
  set["HF_HUB_CACHE"] = "${DISK}2/$UNSET$";
  CHECK(Must(With(set)).cache == "/d2/$UNSET$");
}

TEST_CASE("the token is the variable's, or else the file's") {
  const testing::Scratch home;
  home.Write("token", " from_file\r\n");
  std::map<std::string, std::string> set = {{"HF_HOME", home.path()}};
  CHECK(Must(With(set)).token == "from_file");
  set["HF_TOKEN"] = "from_variable\n";
  CHECK(Must(With(set)).token == "from_variable");
  set["HF_TOKEN"] = "secret\r\nHost: other";
  testing::CheckRefused(With(set).status(), {"HF_TOKEN"});
  CHECK(!absl::StrContains(With(set).status().message(), "secret"));
  set["HF_HUB_DISABLE_IMPLICIT_TOKEN"] = "yes";
  CHECK(Must(With(set)).token.empty());
}

TEST_CASE("the other variables are read as huggingface_hub reads them") {
  const Settings settings = Must(With({{"HOME", "/nonexistent"},
                                       {"HF_ENDPOINT", "http://127.0.0.1/hf/"},
                                       {"TRANSFORMERS_OFFLINE", "True"},
                                       {"HF_HUB_DOWNLOAD_TIMEOUT", "300"},
                                       {"HF_HUB_ETAG_TIMEOUT", "1500000000"},
                                       {"REQUESTS_CA_BUNDLE", "/ours.pem"}}));
  CHECK(settings.endpoint == "http://127.0.0.1/hf");
  CHECK(settings.offline);
  CHECK(settings.download_timeout.count() == 300);
  CHECK(settings.metadata_timeout.count() == 86400);
  CHECK(settings.certificate_file == "/ours.pem");
  testing::CheckRefused(With({{"HF_ENDPOINT", "mirror"}}).status(),
                        {"HF_ENDPOINT"});
  testing::CheckRefused(With({{"HF_HUB_ETAG_TIMEOUT", "soon"}}).status(),
                        {"HF_HUB_ETAG_TIMEOUT"});
}

}  // namespace
}  // namespace shardwright::hub
