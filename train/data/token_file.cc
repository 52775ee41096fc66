#include "shardwright/train/data/token_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "shardwright/base/status.h"

namespace shardwright::data {
namespace {

using std::literals::operator""sv;

static_assert(std::endian::native == std::endian::little);

constexpr int64_t kHeaderBytes = 1024;

struct LlmcHeader {
  int32_t magic = 0;
  int32_t version = 0;
  int32_t tokens = 0;
};

struct LlmcFormat {
  int32_t magic;
  int32_t version;
  int64_t token_bytes;
};

constexpr std::array<LlmcFormat, 2> kLlmcFormats = {
    {{20240520, 1, 2}, {20240801, 7, 4}}};

// A format that people keep corpora in, and whose bytes are not its text. It is
// known by its extension or by its first bytes.
struct ForeignFormat {
  std::string_view name;
  std::string_view extension;
  std::string_view signature;
  std::string_view fix = "convert it to plain text or an llm.c .bin file";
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
    {"JSON Lines", ".jsonl", ""},
    {"JSON Lines", ".ndjson", ""},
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

absl::Status CheckLlmcFile(const files::InputFile& file,
                           const LlmcHeader& header, const LlmcFormat& format) {
  if (header.version != format.version) {
    return Invalid(file.path(), ": the llm.c version is ", header.version,
                   ", and magic ", format.magic, " goes with version ",
                   format.version);
  }
  if (header.tokens <= 0) {
    return Invalid(file.path(), ": the header counts ", header.tokens,
                   " tokens, and there must be at least one");
  }
  const int64_t expected = kHeaderBytes + (header.tokens * format.token_bytes);
  if (file.size() != expected) {
    return Invalid(file.path(), ": the file is ",
                   file.size() < expected ? "truncated" : "too long",
                   ": its header counts ", header.tokens,
                   " tokens, which make ", expected, " bytes, and it has ",
                   file.size(), "; download or write it again");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TokenFile> TokenFile::Open(const std::string& path,
                                          int64_t vocab_size) {
  SW_ASSIGN_OR_RETURN(files::InputFile file, files::InputFile::Open(path));
  SW_ASSIGN_OR_RETURN(const std::string start, file.ReadUpTo(0, kHeaderBytes));
  std::array<int32_t, 3> words{};
  std::memcpy(words.data(), start.data(), std::min(sizeof words, start.size()));
  const LlmcHeader header = {words[0], words[1], words[2]};

  const auto* const format =
      std::ranges::find(kLlmcFormats, header.magic, &LlmcFormat::magic);
  if (format != kLlmcFormats.end()) {
    if (file.size() < kHeaderBytes) {
      return Invalid(path, ": the file is truncated: it has ", file.size(),
                     " bytes, and an llm.c header alone has ", kHeaderBytes);
    }
    SW_RETURN_IF_ERROR(CheckLlmcFile(file, header, *format));
    return TokenFile(std::move(file), kHeaderBytes, format->token_bytes,
                     vocab_size);
  }
  SW_RETURN_IF_ERROR(RefuseForeignFormat(path, start));
  if (absl::EndsWithIgnoreCase(path, ".bin")) {
    return Invalid(path, ": not an llm.c token file: its magic number is ",
                   header.magic, ", not ", kLlmcFormats[0].magic, " or ",
                   kLlmcFormats[1].magic,
                   "; bare tokens need the header that docs/data.md describes");
  }
  SW_ASSIGN_OR_RETURN(const int64_t mark,
                      files::ByteOrderMarkSize(path, start));
  if (mark == file.size()) return Invalid(path, ": the file is empty");
  return TokenFile(std::move(file), mark, 1, vocab_size);
}

template <typename Token>
absl::Status TokenFile::ReadAs(int64_t offset,
                               std::span<int32_t> tokens) const {
  std::vector<Token> stored(tokens.size());
  SW_RETURN_IF_ERROR(file_.Read(start_ + (offset * token_bytes_),
                                std::as_writable_bytes(std::span(stored))));
  const auto outside = std::ranges::find_if(
      stored, [this](int64_t token) { return token >= vocab_size_; });
  if (outside != stored.end()) {
    return Invalid(file_.path(), ": token ", int64_t{*outside}, " at position ",
                   offset + (outside - stored.begin()),
                   " is outside the vocabulary (vocab_size is ", vocab_size_,
                   "); ",
                   is_text() ? "text is read as bytes, which need 256"
                             : "tokenize the data with the model's tokenizer");
  }
  std::ranges::copy(stored, tokens.begin());
  return absl::OkStatus();
}

absl::Status TokenFile::Read(int64_t offset, std::span<int32_t> tokens) const {
  if (token_bytes_ == 1) return ReadAs<uint8_t>(offset, tokens);
  if (token_bytes_ == 2) return ReadAs<uint16_t>(offset, tokens);
  return ReadAs<uint32_t>(offset, tokens);
}

absl::Status TokenFile::Scan(int64_t count) const {
  const int64_t storable = int64_t{1} << (8 * token_bytes_);
  if (storable <= vocab_size_) return absl::OkStatus();
  constexpr int64_t kPiece = 1 << 16;
  count = std::min(count, size());
  std::vector<int32_t> piece;
  for (int64_t offset = 0; offset < count; offset += kPiece) {
    piece.resize(std::min(kPiece, count - offset));
    SW_RETURN_IF_ERROR(Read(offset, piece));
  }
  return absl::OkStatus();
}

}  // namespace shardwright::data
