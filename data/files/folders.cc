#include "shardwright/data/files/folders.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/data/files/names.h"
#include "shardwright/io/input.h"

namespace shardwright::data {
namespace {

// What people, Hugging Face's datasets, Spark and desktops leave beside data.
// A cache-*.arrow is a changed copy of the rows beside it.
constexpr auto kNeverData = std::to_array<const char*>({
    "readme",
    "readme.*",
    "licen[cs]e",
    "licen[cs]e[.-]*",
    "copying",
    "notice",
    "notice.txt",
    "citation.*",
    "dataset_info.json",
    "dataset_infos.json",
    "dataset_dict.json",
    "state.json",
    "cache-*.arrow",
    "_success",
    "_metadata",
    "_common_metadata",
    "_committed_*",
    "_started_*",
    "*.crc",
    "*.lock",
    "*.md5",
    "*.sha256",
    "md5sums",
    "sha256sums",
    "thumbs.db",
    "desktop.ini",
    "~$*",
});

// Beside rows these are scripts and notes. By themselves they may be a corpus.
constexpr auto kNotDataBesideRows = std::to_array<const char*>({
    "*.md",
    "*.py",
    "*.pyc",
    "*.ipynb",
    "*.sh",
    "*.yaml",
    "*.yml",
    "*.toml",
    "*.log",
    "*.html",
    "*.pdf",
    "*.png",
    "*.jpg",
    "*.jpeg",
    "*.gif",
    "*.svg",
    "requirements.txt",
});

bool IsNamedLike(const std::string& path,
                 std::span<const char* const> patterns) {
  const std::string name = FileName(path).plain;
  return std::ranges::any_of(patterns, [&](const char* pattern) {
    return fnmatch(pattern, name.c_str(), 0) == 0;
  });
}

// The words by which Hugging Face's datasets tell a file's split.
constexpr auto kSplitWords =
    std::to_array<std::pair<std::string_view, std::string_view>>({
        {"train", "train"},
        {"training", "train"},
        {"validation", "validation"},
        {"valid", "validation"},
        {"val", "validation"},
        {"dev", "validation"},
        {"test", "test"},
        {"testing", "test"},
        {"eval", "test"},
        {"evaluation", "test"},
    });

struct SplitOfFile {
  std::string_view name = "other";
  std::string pattern;  // A folder or a glob for the file and its like.
};

// The last such word after `begin` counts, as in train_test/test.csv.
SplitOfFile FindSplit(const std::string& path, size_t begin) {
  SplitOfFile split{.pattern = path};
  while (begin < path.size()) {
    size_t end = begin;
    while (end < path.size() && absl::ascii_isalpha(path[end])) ++end;
    for (const auto& [word, name] : kSplitWords) {
      if (!absl::EqualsIgnoreCase(path.substr(begin, end - begin), word)) {
        continue;
      }
      const size_t slash = path.find('/', end);
      // The hub's shards are named as in train_sft-00000-of-00001.
      const size_t shard = path.find("-0", end);
      const size_t stem =
          path[end] == '_' && shard != std::string::npos ? shard : end;
      split = {name, slash == std::string::npos ? path.substr(0, stem) + "*"
                                                : path.substr(0, slash)};
    }
    begin = end + 1;
  }
  return split;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& folder) {
  SW_ASSIGN_OR_RETURN(std::vector<std::string> files,
                      io::ExpandGlob(std::filesystem::path(folder) / "**"));
  std::erase_if(files, [](const std::string& path) {
    return IsNamedLike(path, kNeverData);
  });
  if (std::ranges::any_of(files, [](const std::string& path) {
        return FileName(path).container != Container::kNone;
      })) {
    std::erase_if(files, [](const std::string& path) {
      return IsNamedLike(path, kNotDataBesideRows);
    });
  }
  if (files.empty()) return Invalid(folder, ": the folder has no data file");
  return files;
}

absl::Status RefuseSeveralSplits(const std::string& folder,
                                 std::span<const std::string> files) {
  constexpr size_t kPatternsShown = 3;
  // The files are spelled as ExpandGlob spells them, with no doubled slash.
  std::filesystem::path root;
  for (const auto& part : std::filesystem::path(folder)) root /= part;
  std::map<std::string_view, std::set<std::string>> splits;
  for (const std::string& file : files) {
    SplitOfFile split = FindSplit(file, root.native().size());
    splits[split.name].insert(std::move(split.pattern));
  }
  if (splits.size() < 2 ||
      (!splits.contains("validation") && !splits.contains("test"))) {
    return absl::OkStatus();
  }
  std::vector<std::string> choices;
  for (const auto& [name, all] : splits) {
    std::vector<std::string_view> patterns(all.begin(), all.end());
    if (patterns.size() > kPatternsShown) {
      patterns.resize(kPatternsShown);
      patterns.emplace_back("...");
    }
    choices.push_back(
        absl::StrCat(name, " is '", absl::StrJoin(patterns, "', '"), "'"));
  }
  return Invalid(folder, ": the folder holds several splits, so name one: ",
                 absl::StrJoin(choices, "; "), ". The glob '",
                 (root / "**").native(), "' takes every file");
}

}  // namespace shardwright::data
