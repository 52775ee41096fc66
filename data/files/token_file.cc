#include "shardwright/data/files/token_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string_view>
#include <vector>

#include "shardwright/base/status.h"

namespace shardwright::data {
namespace {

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

LlmcHeader ParseHeader(std::string_view start) {
  std::array<int32_t, 3> words{};
  std::memcpy(words.data(), start.data(), std::min(sizeof words, start.size()));
  return {words[0], words[1], words[2]};
}

const LlmcFormat* FindFormat(const LlmcHeader& header) {
  const auto* const format =
      std::ranges::find(kLlmcFormats, header.magic, &LlmcFormat::magic);
  return format == kLlmcFormats.end() ? nullptr : format;
}

absl::Status CheckLlmcFile(const io::InputFile& file, const LlmcHeader& header,
                           const LlmcFormat& format) {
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

bool HasLlmcMagic(std::string_view start) {
  return FindFormat(ParseHeader(start)) != nullptr;
}

std::string LlmcHeaderFor(int64_t tokens, int64_t token_bytes) {
  const LlmcFormat& format =
      *std::ranges::find(kLlmcFormats, token_bytes, &LlmcFormat::token_bytes);
  const LlmcHeader header{format.magic, format.version,
                          static_cast<int32_t>(tokens)};
  std::string bytes(kHeaderBytes, '\0');
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

absl::StatusOr<TokenFile> TokenFile::OfTokens(const io::InputFile& file,
                                              int64_t vocab_size) {
  SW_ASSIGN_OR_RETURN(const std::string start, file.ReadUpTo(0, kHeaderBytes));
  const LlmcHeader header = ParseHeader(start);
  const LlmcFormat* format = FindFormat(header);
  if (format == nullptr) {
    return Invalid(file.path(),
                   ": not an llm.c token file: its magic number is ",
                   header.magic, ", not ", kLlmcFormats[0].magic, " or ",
                   kLlmcFormats[1].magic,
                   "; bare tokens need the header that docs/data.md describes");
  }
  if (file.size() < kHeaderBytes) {
    return Invalid(file.path(), ": the file is truncated: it has ", file.size(),
                   " bytes, and an llm.c header alone has ", kHeaderBytes);
  }
  SW_RETURN_IF_ERROR(CheckLlmcFile(file, header, *format));
  return TokenFile(file, kHeaderBytes, format->token_bytes, vocab_size);
}

absl::StatusOr<TokenFile> TokenFile::OfBytes(const io::InputFile& file,
                                             int64_t vocab_size) {
  SW_ASSIGN_OR_RETURN(const std::string start, file.ReadUpTo(0, 4));
  SW_ASSIGN_OR_RETURN(const int64_t mark,
                      io::ByteOrderMarkSize(file.path(), start));
  return TokenFile(file, mark, 1, vocab_size);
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
    return Invalid(
        file_.path(), ": token ", int64_t{*outside}, " at position ",
        offset + (outside - stored.begin()),
        " is outside the vocabulary (vocab_size is ", vocab_size_, "); ",
        token_bytes_ == 1 ? "text is read as bytes, which need 256"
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

}  // namespace shardwright::data
