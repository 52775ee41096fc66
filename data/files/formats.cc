#include "shardwright/data/files/formats.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "shardwright/base/status.h"
#include "shardwright/data/files/byte_stream.h"
#include "shardwright/data/files/decompressor.h"
#include "shardwright/data/files/folders.h"
#include "shardwright/data/files/names.h"
#include "shardwright/data/files/sniff.h"
#include "shardwright/data/files/token_file.h"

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
      "convert it to plain text, JSONL, Parquet or an llm.c .bin file";
};

constexpr std::string_view kUnpack = "unpack it first";
constexpr std::string_view kSaveAsCsv = "save the sheet as CSV in UTF-8";
constexpr auto kForeignFormats = std::to_array<ForeignFormat>({
    {"xz", ".xz", "\xFD\x37zXZ", kUnpack},
    {"bzip2", ".bz2", "BZh91AY&SY", kUnpack},
    {"LZ4", ".lz4", "\x04\x22\x4D\x18", kUnpack},
    {"Excel", ".xlsx", "", kSaveAsCsv},
    {"Excel", ".xls", "", kSaveAsCsv},
    {"OpenDocument", ".ods", "", kSaveAsCsv},
    {"zip", ".zip", "PK\x03\x04", kUnpack},
    {"7z", ".7z", "7z\xBC\xAF", kUnpack},
    {"tar", ".tar", "", kUnpack},
    {"tar", ".tgz", "", kUnpack},
    {"Feather 1", "", "FEA1\0"sv},
    {"NumPy", ".npy", "\x93NUMPY"},
    {"PyTorch", ".pt", ""},
    {"pickle", ".pkl", ""},
    {"HDF5", ".h5", "\x89HDF"},
    {"TFRecord", ".tfrecord", ""},
    {"Megatron index", ".idx", "MMIDIDX"},
    {"safetensors", ".safetensors", ""},
    {"PDF", ".pdf", "%PDF-"},
});

absl::Status RefuseForeignFormat(std::string_view path, const FileName& name,
                                 std::string_view start) {
  for (const ForeignFormat& format : kForeignFormats) {
    if ((!format.extension.empty() && name.plain.ends_with(format.extension)) ||
        (!format.signature.empty() && start.starts_with(format.signature))) {
      return Invalid(path, ": ", format.name,
                     " data is not available in this version; ", format.fix);
    }
  }
  return absl::OkStatus();
}

Compression CompressionOf(std::string_view start) {
  if (start.starts_with("\x1F\x8B\x08")) return Compression::kGzip;
  // pzstd begins with a frame that is to be skipped.
  if (start.starts_with("\x28\xB5\x2F\xFD") ||
      start.starts_with("\x50\x2A\x4D\x18")) {
    return Compression::kZstd;
  }
  return Compression::kNone;
}

// The first bytes count for more than the name, which only makes the error for
// a damaged file the right one.
Container ColumnarContainerOf(const FileName& name, std::string_view start,
                              Version version) {
  if (start.starts_with("PAR1\x15")) return Container::kParquet;
  if (start.starts_with("ARROW1\0"sv) ||
      (version >= Version::k3 && start.starts_with("\xFF\xFF\xFF\xFF"))) {
    return Container::kArrow;
  }
  const bool is_columnar = name.container == Container::kParquet ||
                           name.container == Container::kArrow;
  // Earlier versions took a file with any other of their suffixes for text.
  const bool is_known = version >= Version::k3 ||
                        name.plain.ends_with(".parquet") ||
                        name.plain.ends_with(".arrow");
  return is_columnar && is_known ? name.container : Container::kNone;
}

// `head` is the start of a text, or all of it and a line ending.
absl::StatusOr<Container> TextContainerOf(const std::string& path,
                                          const FileName& name,
                                          std::string_view head,
                                          Version version) {
  const bool has_json_name =
      name.container == Container::kJsonLines ||
      (version < Version::k3 && absl::StrContains(name.plain, ".jsonl"));
  if (!has_json_name && version == Version::k1) return Container::kNone;
  if (has_json_name || LooksLikeJson(head)) {
    return LooksLikeJsonDocument(head) ? Container::kJson
                                       : Container::kJsonLines;
  }
  if (name.container == Container::kCsv || name.container == Container::kTsv) {
    return name.container;
  }
  if (LooksLikeTable(head)) {
    return Invalid(path,
                   ": this is a table, and its name does not say so; end the "
                   "name with .csv or .tsv, and begin the file with a row of "
                   "column names");
  }
  return Container::kNone;
}

// Returns nothing for a file with no text, once it is decompressed and has lost
// its byte-order mark.
absl::StatusOr<std::optional<DataFile>> Identify(const std::string& path,
                                                 Version version) {
  constexpr size_t kHeadBytes = 256 << 10;
  SW_ASSIGN_OR_RETURN(io::InputFile file, io::InputFile::Open(path));
  SW_ASSIGN_OR_RETURN(const std::string start, file.ReadUpTo(0, 16));
  DataFile data{.file = std::move(file), .compression = CompressionOf(start)};
  const bool is_compressed = data.compression != Compression::kNone;
  SW_ASSIGN_OR_RETURN(ByteStream stream, ByteStream::Open(data));
  std::string head;
  SW_RETURN_IF_ERROR(stream.Append(kHeadBytes, head).status());

  const FileName name(path);
  const bool has_tokens = HasLlmcMagic(head);
  if (!has_tokens) {
    SW_RETURN_IF_ERROR(RefuseForeignFormat(path, name, head));
    data.container = ColumnarContainerOf(name, head, version);
  }
  const bool is_columnar = data.container != Container::kNone;
  if (has_tokens || is_columnar || name.plain.ends_with(".bin")) {
    if (is_compressed) {
      return Invalid(path,
                     ": Parquet, Arrow and token files cannot be read "
                     "through ",
                     NameOf(data.compression), "; ", kUnpack);
    }
    data.format = is_columnar ? Format::kRows : Format::kTokens;
    return data;
  }
  if (!is_compressed && name.compression != Compression::kNone) {
    return Invalid(path, ": the name says ", NameOf(name.compression),
                   ", and the content is not; if the file has been unpacked, "
                   "rename it");
  }

  SW_ASSIGN_OR_RETURN(const int64_t mark, io::ByteOrderMarkSize(path, head));
  if (mark == std::ssize(head)) return std::nullopt;
  if (head.size() < kHeadBytes) head += '\n';
  head.erase(0, mark);
  SW_ASSIGN_OR_RETURN(data.container,
                      TextContainerOf(path, name, head, version));
  if (data.container != Container::kNone) data.format = Format::kRows;
  return data;
}

bool IsAmong(const std::filesystem::path& path,
             std::span<const std::filesystem::path> places) {
  const std::filesystem::path file = path.lexically_normal();
  return std::ranges::any_of(places, [&](const std::filesystem::path& given) {
    const std::filesystem::path place = given.lexically_normal();
    return std::ranges::mismatch(place, file).in1 == place.end();
  });
}

bool IsFolder(const std::string& path) {
  std::error_code error;
  return std::filesystem::is_directory(path, error);
}

// The paths that one pattern stands for, without those that it passes over.
absl::StatusOr<std::vector<std::string>> ExpandPattern(
    const std::string& pattern,
    std::span<const std::filesystem::path> outputs) {
  const bool is_folder = IsFolder(pattern);
  SW_ASSIGN_OR_RETURN(
      std::vector<std::string> paths,
      is_folder ? ListFolder(pattern) : io::ExpandGlob(pattern));
  std::erase_if(paths, [&](const std::string& path) {
    std::error_code error;
    return path != pattern && (std::filesystem::file_size(path, error) == 0 ||
                               IsAmong(path, outputs));
  });
  if (is_folder) SW_RETURN_IF_ERROR(RefuseSeveralSplits(pattern, paths));
  return paths;
}

}  // namespace

bool NamesRows(const std::string& path) {
  const auto has_rows = [](const std::string& file) {
    return FileName(file).container != Container::kNone;
  };
  if (!IsFolder(path)) return has_rows(path);
  const absl::StatusOr<std::vector<std::string>> files = ListFolder(path);
  return files.ok() && std::ranges::any_of(*files, has_rows);
}

absl::StatusOr<std::vector<DataFile>> FindFiles(
    std::span<const std::string> patterns, Version version,
    std::span<const std::filesystem::path> outputs) {
  if (patterns.empty()) return Invalid("no file is given");
  std::vector<DataFile> found;
  for (const std::string& pattern : patterns) {
    SW_ASSIGN_OR_RETURN(const auto paths, ExpandPattern(pattern, outputs));
    const size_t before = found.size();
    for (const std::string& path : paths) {
      const bool is_named = path == pattern;
      SW_ASSIGN_OR_RETURN(std::optional<DataFile> data,
                          Identify(path, version));
      if (!data && is_named) return Invalid(path, ": the file is empty");
      if (!data) continue;
      data->is_named = is_named;
      found.push_back(*std::move(data));
    }
    if (found.size() == before) {
      return Invalid(pattern, ": matches only empty files, or the run's own");
    }
  }
  return found;
}

}  // namespace shardwright::data
