#include <filesystem>
#include <string>

#include "catch2/catch_test_macros.hpp"
#include "tests/data/files/reading.h"

namespace shardwright::data {
namespace {

// A folder in which each of `names` is a file with one row.
struct Folder : testing::Scratch {
  explicit Folder(const Strings& names) {
    for (const std::string& name : names) Write(name, "{}\n");
  }

  Strings Found(const std::string& pattern = "") const {
    Strings names;
    for (const DataFile& data :
         testing::Must(FindFiles(Strings{*this / pattern}))) {
      CHECK_FALSE(data.is_named);
      names.push_back(data.file.path().substr(path().size() + 1));
    }
    return names;
  }

  absl::Status Refusal() const { return FindFiles(Strings{path()}).status(); }
};

TEST_CASE("a folder stands for its data files") {
  const Folder rows({"b.jsonl", "a/z.csv", "notes.txt", "README.md", "LICENSE",
                     "a/dataset_info.json", "state.json", ".cache/c.json",
                     "load.py", "cache-1f.arrow", "_SUCCESS"});
  rows.Write("empty.jsonl", "");
  CHECK(rows.Found() == Strings{"a/z.csv", "b.jsonl", "notes.txt"});
  CHECK(NamesRows(rows.path()));
  const std::filesystem::path output = rows / "a";
  CHECK(testing::Must(
            FindFiles(Strings{rows.path()}, Version::kLatest, {&output, 1}))
            .size() == 2);

  const Folder code({"a.py", "b.md", "README.md", "state.json"});
  CHECK(code.Found() == Strings{"a.py", "b.md"});
  CHECK_FALSE(NamesRows(code.path()));
  testing::CheckRefused(Folder({"README.md"}).Refusal(), {"no data file"});
}

TEST_CASE("a folder with several splits is refused, with a name for each") {
  const Folder shards({"data/train-00000-of-00002.jsonl",
                       "data/train-00001-of-00002.jsonl",
                       "data/test-00000-of-00001.jsonl"});
  testing::CheckRefused(shards.Refusal(),
                        {"train is '" + shards / "data/train*'",
                         "test is '" + shards / "data/test*'"});
  CHECK(shards.Found("data/train*").size() == 2);
  CHECK(shards.Found("**").size() == 3);
  const Folder named({"train_sft-00000-of-00001.jsonl",
                      "train_prefs-00000-of-00001.jsonl",
                      "test_sft-00000-of-00001.jsonl"});
  testing::CheckRefused(named.Refusal(), {"train_sft*'", "train_prefs*'"});

  const Folder saved({"train/a.jsonl", "Validation/a.jsonl"});
  testing::CheckRefused(saved.Refusal(),
                        {"validation is '" + saved / "Validation'"});
  CHECK(saved.Found("Validation") == Strings{"Validation/a.jsonl"});

  testing::CheckRefused(Folder({"all.jsonl", "my_dev.jsonl"}).Refusal(),
                        {"all.jsonl'", "my_dev*'"});
  CHECK(Folder({"train.jsonl", "latest.jsonl"}).Found().size() == 2);
  CHECK(Folder({"test/train.jsonl", "test/more.jsonl"}).Found("test").size() ==
        2);
}

}  // namespace
}  // namespace shardwright::data
