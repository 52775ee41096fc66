#include "shardwright/hub/name.h"

#include <filesystem>
#include <string>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/readers/mutator.h"

namespace shardwright::hub {
namespace {

TEST_CASE("a name has a repository, and perhaps a revision and a commit") {
  const std::string commit(40, 'a');
  CHECK(Name::Parse("gpt2") == Name{"gpt2"});
  CHECK(Name::Parse("hf://Qwen/Qwen2.5-0.5B") == Name{"Qwen/Qwen2.5-0.5B"});
  CHECK(Name::Parse("a/b@refs/pr/1") == Name{"a/b", "refs/pr/1"});
  CHECK(Name::Parse("a/b@" + commit) == Name{"a/b", "main", commit});
  CHECK(Name{"a/b", "v1", commit}.ToString() == "hf://a/b@v1:" + commit);
  for (const char* text :
       {"", "a/b/c", "/a", "a/", "./a", "../a", "~/a", "a b", "a--b", "a/b@",
        "a/b@../../x", "a/b@/x", "a/b@v1:abc"}) {
    CAPTURE(text);
    CHECK(!Name::Parse(text));
  }
}

TEST_CASE("a path whose first folder exists is never a name") {
  const testing::Scratch folder;
  folder.Write("models/file", "");
  std::filesystem::create_symlink("gone", folder / "broken");
  for (const char* text : {"models", "models/missing", "broken", "broken/a",
                           "missing/config.json"}) {
    CAPTURE(text);
    CHECK(!NameUnlessPath(text, folder.path()));
  }
  CHECK(NameUnlessPath("org/models", folder.path()) == Name{"org/models"});
  CHECK(NameUnlessPath("hf://models/a", folder.path()) == Name{"models/a"});
}

TEST_CASE("a damaged name is refused, or is written as it was read") {
  testing::Mutator mutator(1);
  int accepted = 0;
  for (int i = 0; i < 5000; ++i) {
    const auto name = Name::Parse(
        mutator.Mutate("org/tiny-1.5@refs/pr/1:" + std::string(40, 'b')));
    if (!name) continue;
    ++accepted;
    REQUIRE(Name::Parse(name->ToString()) == name);
    REQUIRE(StaysInside(name->repository + "/" + name->revision));
  }
  CHECK(accepted > 100);
}

}  // namespace
}  // namespace shardwright::hub
