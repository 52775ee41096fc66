#include "shardwright/data/files/names.h"

#include <array>
#include <filesystem>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace shardwright::data {
namespace {

constexpr auto kCompressionSuffixes =
    std::to_array<std::pair<std::string_view, Compression>>({
        {".gz", Compression::kGzip},
        {".gzip", Compression::kGzip},
        {".zst", Compression::kZstd},
        {".zstd", Compression::kZstd},
    });

constexpr auto kContainerSuffixes =
    std::to_array<std::pair<std::string_view, Container>>({
        {".json", Container::kJsonLines},
        {".jl", Container::kJsonLines},
        {".ndjson", Container::kJsonLines},
        {".csv", Container::kCsv},
        {".tsv", Container::kTsv},
        {".parquet", Container::kParquet},
        {".pq", Container::kParquet},
        {".arrow", Container::kArrow},
        {".arrows", Container::kArrow},
        {".feather", Container::kArrow},
    });

}  // namespace

FileName::FileName(const std::string& path)
    : plain(absl::AsciiStrToLower(
          std::filesystem::path(path).filename().native())) {
  for (const auto& [suffix, named] : kCompressionSuffixes) {
    if (!plain.ends_with(suffix)) continue;
    plain.resize(plain.size() - suffix.size());
    compression = named;
    break;
  }
  // `split` adds a suffix, as in a.jsonl.00.
  if (absl::StrContains(plain, ".jsonl")) container = Container::kJsonLines;
  for (const auto& [suffix, named] : kContainerSuffixes) {
    if (plain.ends_with(suffix)) container = named;
  }
}

}  // namespace shardwright::data
