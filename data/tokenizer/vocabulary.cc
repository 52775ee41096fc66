#include "shardwright/data/tokenizer/vocabulary.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "shardwright/base/status.h"
#include "shardwright/data/tokenizer/utf8.h"

namespace shardwright::text {
namespace {

// Printable Latin-1 stands for itself. The other 68 bytes follow it, in order.
struct ByteLetters {
  constexpr ByteLetters() {
    bytes.fill(-1);
    int32_t spare = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool printable =
          (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      code_points[byte] = printable ? byte : spare++;
      bytes[code_points[byte]] = byte;
    }
  }

  std::array<int32_t, 256> code_points{};
  std::array<int, 256 + 68> bytes{};
};

constexpr ByteLetters kByteLetters;

std::string BytesOf(const std::string& token, const Spelling& spelling) {
  if (spelling.byte_level) return Unspell(token).value_or(token);
  const std::optional<char> byte = FallbackByte(token);
  if (spelling.byte_fallback && byte.has_value()) return {*byte};
  return absl::StrReplaceAll(token, {{spelling.mark, " "}});
}

}  // namespace

std::string Spell(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) {
    AppendUtf8(kByteLetters.code_points[static_cast<uint8_t>(byte)], spelling);
  }
  return spelling;
}

std::optional<std::string> Unspell(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const std::string_view character = CharAt(spelling, 0);
    const size_t index = CodePoint(character);
    if (index >= kByteLetters.bytes.size() || kByteLetters.bytes[index] < 0) {
      return std::nullopt;
    }
    bytes += static_cast<char>(kByteLetters.bytes[index]);
    spelling.remove_prefix(character.size());
  }
  return bytes;
}

std::optional<char> FallbackByte(std::string_view token) {
  uint32_t byte = 0;
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>') ||
      !absl::SimpleHexAtoi(token.substr(3, 2), &byte)) {
    return std::nullopt;
  }
  return static_cast<char>(byte);
}

absl::StatusOr<Vocabulary> Vocabulary::Read(const Json& vocab,
                                            const Spelling& spelling) {
  if (!vocab.is_object() || vocab.empty()) {
    return Malformed("model.vocab", "an object of tokens and their ids", vocab);
  }
  Vocabulary result;
  result.byte_level_ = spelling.byte_level;
  result.ids_.reserve(vocab.size());
  result.bytes_.reserve(vocab.size());
  for (const auto& [token, value] : vocab.get_ref<const Json::object_t&>()) {
    const std::optional<int32_t> id = AsId(value);
    if (!id.has_value()) {
      return Invalid("'model.vocab' gives ", Quote(token), " the id ",
                     Show(value), ", which is not an integer in [0, 2^31)");
    }
    if (!result.Add(*id, BytesOf(token, spelling))) {
      return Invalid("'model.vocab' gives the id ", *id, " to two tokens");
    }
    result.ids_.emplace(token, *id);
  }
  return result;
}

bool Vocabulary::Add(int32_t id, std::string bytes) {
  size_ = std::max(size_, int64_t{id} + 1);
  return bytes_.emplace(id, std::move(bytes)).second;
}

std::optional<int32_t> Vocabulary::Find(std::string_view spelling) const {
  const auto found = ids_.find(spelling);
  if (found == ids_.end()) return std::nullopt;
  return found->second;
}

std::string_view Vocabulary::Bytes(int32_t id) const {
  const auto found = bytes_.find(id);
  if (found == bytes_.end()) return {};
  return found->second;
}

}  // namespace shardwright::text
