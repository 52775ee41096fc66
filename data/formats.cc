#include "shardwright/data/formats.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "shardwright/base/status.h"
#include "shardwright/data/sniff.h"
#include "shardwright/data/token_file.h"

namespace shardwright::data {
namespace {

using std::literals::operator""sv;

// A format that people keep corpora in, and whose bytes are not its text. It is
// known by its extension or by its first bytes.
struct ForeignFormat {
  std::string_view name;
  std::string_view extension;
  std::string_view signature;
  std::string_view fix =
      "convert it to plain text, JSONL or an llm.c .bin file";
};

constexpr std::string_view kUnpack = "unpack it first";
constexpr auto kForeignFormats = std::to_array<ForeignFormat>({
    {"gzip", ".gz", "\x1F\x8B\x08", kUnpack},
    {"Zstandard", ".zst", "\x28\xB5\x2F\xFD", kUnpack},
    {"xz", ".xz", "\xFD\x37zXZ", kUnpack},
    {"bzip2", ".bz2", "BZh91AY&SY", kUnpack},
    {"LZ4", ".lz4", "\x04\x22\x4D\x18", kUnpack},
    {"zip", ".zip", "PK\x03\x04", kUnpack},
    {"7z", ".7z", "7z\xBC\xAF", kUnpack},
    {"tar", ".tar", "", kUnpack},
    {"Parquet", ".parquet", "PAR1\x15"},
    {"Arrow", ".arrow", "ARROW1\0"sv},
    {"NumPy", ".npy", "\x93NUMPY"},
    {"PyTorch", ".pt", ""},
    {"pickle", ".pkl", ""},
    {"HDF5", ".h5", "\x89HDF"},
    {"TFRecord", ".tfrecord", ""},
    {"Megatron index", ".idx", "MMIDIDX"},
    {"safetensors", ".safetensors", ""},
    {"PDF", ".pdf", "%PDF-"},
});

absl::Status RefuseForeignFormat(std::string_view path,
                                 std::string_view start) {
  for (const ForeignFormat& format : kForeignFormats) {
    if (absl::EndsWithIgnoreCase(path, format.extension) ||
        (!format.signature.empty() && start.starts_with(format.signature))) {
      return Invalid(path, ": ", format.name,
                     " data is not available in this version; ", format.fix);
    }
  }
  return absl::OkStatus();
}

// Finds the format of a file that has no JSONL name and holds no tokens.
absl::StatusOr<Format> TellFromProse(const io::InputFile& file,
                                     int64_t offset) {
  constexpr int64_t kHeadBytes = 256 << 10;
  const std::string& path = file.path();
  SW_ASSIGN_OR_RETURN(std::string head, file.ReadUpTo(offset, kHeadBytes));
  if (LooksLikeJson(head)) return Format::kJsonLines;
  if (std::ssize(head) < kHeadBytes) head += '\n';
  if (absl::EndsWithIgnoreCase(path, ".csv") ||
      absl::EndsWithIgnoreCase(path, ".tsv") || LooksLikeTable(head)) {
    return Invalid(path,
                   ": this is a table, and CSV and TSV are not available in "
                   "this version; write it as JSONL, with the column to learn "
                   "as \"text\"");
  }
  return Format::kText;
}

absl::StatusOr<Format> FormatOf(const io::InputFile& file, Version version) {
  const std::string& path = file.path();
  SW_ASSIGN_OR_RETURN(const std::string start, file.ReadUpTo(0, 16));
  if (HasLlmcMagic(start)) return Format::kTokens;
  SW_RETURN_IF_ERROR(RefuseForeignFormat(path, start));
  if (absl::EndsWithIgnoreCase(path, ".bin")) return Format::kTokens;
  SW_ASSIGN_OR_RETURN(const int64_t mark, io::ByteOrderMarkSize(path, start));
  if (mark == file.size()) return Invalid(path, ": the file is empty");
  if (NamesJsonLines(path)) return Format::kJsonLines;
  return version == Version::k1 ? Format::kText : TellFromProse(file, mark);
}

bool IsAmong(const std::filesystem::path& path,
             std::span<const std::filesystem::path> places) {
  const std::filesystem::path file = path.lexically_normal();
  return std::ranges::any_of(places, [&](const std::filesystem::path& given) {
    const std::filesystem::path place = given.lexically_normal();
    return std::ranges::mismatch(place, file).in1 == place.end();
  });
}

// A byte-order mark alone is empty too.
bool IsEmpty(const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  return size == 0 ||
         (size == 3 && io::ReadText(path, 3).value_or("?").empty());
}

}  // namespace

bool NamesJsonLines(const std::string& path) {
  const std::string name =
      absl::AsciiStrToLower(std::filesystem::path(path).filename().native());
  // Hugging Face's datasets write JSON Lines as .json, and `split` adds a
  // suffix.
  return name.ends_with(".json") || name.ends_with(".jl") ||
         name.ends_with(".ndjson") || absl::StrContains(name, ".jsonl");
}

absl::StatusOr<std::vector<DataFile>> FindFiles(
    std::span<const std::string> patterns, Version version,
    std::span<const std::filesystem::path> outputs) {
  if (patterns.empty()) return Invalid("no file is given");
  std::vector<DataFile> found;
  for (const std::string& pattern : patterns) {
    if (std::error_code error; std::filesystem::is_directory(pattern, error)) {
      return Invalid(pattern,
                     ": is a folder; name its files with a glob, as in ",
                     (std::filesystem::path(pattern) / "*.txt").native());
    }
    SW_ASSIGN_OR_RETURN(const auto paths, io::ExpandGlob(pattern));
    const size_t before = found.size();
    for (const std::string& path : paths) {
      const bool is_named = path == pattern;
      if (!is_named && (IsEmpty(path) || IsAmong(path, outputs))) continue;
      SW_ASSIGN_OR_RETURN(io::InputFile file, io::InputFile::Open(path));
      SW_ASSIGN_OR_RETURN(const Format format, FormatOf(file, version));
      found.push_back({std::move(file), format, is_named});
    }
    if (found.size() == before) {
      return Invalid(pattern, ": matches only empty files, or the run's own");
    }
  }
  return found;
}

}  // namespace shardwright::data
