// Data sets that come from the cache.

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/data/datasets.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::data {
namespace {

using testing::Must;
using testing::Scratch;

class CachedCorpus {
 protected:
  CachedCorpus() {
    for (int i = 0; i < 9000; ++i) {
      absl::StrAppend(&rows_, R"({"prompt": "question )", i,
                      R"(", "completion": " answer", "other": "x"})", "\n");
    }
    encoding_.end_token = '.';
    encoding_.progress = [this](const io::InputFile&, int64_t) {
      tokenized_ = true;
      return absl::OkStatus();
    };
    options_.train = {dir_.Write("a.jsonl", rows_)};
    options_.cache.folder = dir_ / "cache";
  }

  std::string Fingerprint() {
    tokenized_ = false;
    return Must(Must(OpenDatasets(options_, encoding_)).train.Fingerprint());
  }

  // Opens the data, which must be as it is with no cache.
  bool Tokenizes() {
    const std::string cached = Fingerprint();
    const bool tokenized = tokenized_;
    DataOptions plain = options_;
    plain.cache = {};
    CHECK(cached ==
          Must(Must(OpenDatasets(plain, encoding_)).train.Fingerprint()));
    return tokenized;
  }

  Scratch dir_;
  std::string rows_;
  Encoding encoding_{.vocab_size = 128, .threads = 3};
  DataOptions options_;
  bool tokenized_ = false;
};

TEST_CASE_METHOD(CachedCorpus,
                 "rows are tokenized again only if their tokens could differ") {
  CHECK(Tokenizes());
  CHECK_FALSE(Tokenizes());
  CHECK(Must(OpenDatasets(options_, encoding_)).usage.unread.contains("other"));
  options_.train = {dir_.Write("copy.jsonl", rows_)};
  options_.cut = {14, true};
  CHECK_FALSE(Tokenizes());

  rows_[rows_.rfind("answer")] = 'A';
  dir_.Write("copy.jsonl", rows_);
  CHECK(Tokenizes());
  encoding_.end_token = '!';
  CHECK(Tokenizes());
  encoding_.columns = {{"completion", "other"}};
  CHECK(Tokenizes());
}

TEST_CASE_METHOD(CachedCorpus, "the number of threads changes no token") {
  options_.cache = {};
  const std::string three = Fingerprint();
  encoding_.threads = 1;
  CHECK(Fingerprint() == three);
}

TEST_CASE_METHOD(
    CachedCorpus,
    "of several bad rows the first is named, and nothing is kept") {
  dir_.Write("a.jsonl", rows_ + "{}\n" + rows_ + "7\n");
  testing::CheckRefused(OpenDatasets(options_, encoding_).status(),
                        {"a.jsonl:9001: "});
  CHECK(dir_.List("cache").empty());
}

TEST_CASE_METHOD(CachedCorpus, "damaged tokens are never trained on") {
  CHECK(Tokenizes());
  for (const std::string& name : dir_.List("cache")) {
    std::fstream(dir_ / ("cache/" + name), std::ios::in | std::ios::out)
            .seekp(20)
        << '\x7F';
  }
  const auto read = [&] {
    const absl::StatusOr<Datasets> sets = OpenDatasets(options_, encoding_);
    return sets.ok() ? sets->train.Read(std::vector<int64_t>{0}).status()
                     : sets.status();
  };
  // Each failure removes one of the two files.
  CHECK(absl::IsDataLoss(read()));
  CHECK(absl::IsDataLoss(read()));
  Must(read());
}

TEST_CASE_METHOD(CachedCorpus, "a run outlives its cache") {
  const Datasets sets = Must(OpenDatasets(options_, encoding_));
  std::filesystem::remove_all(dir_ / "cache");
  Must(sets.train.Read(std::vector<int64_t>{8999}));
}

}  // namespace

}  // namespace shardwright::data
