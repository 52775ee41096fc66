#include "shardwright/data/tokenizer/alphabet.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/data/tokenizer/utf8.h"

namespace shardwright::text {

absl::StatusOr<Alphabet> Alphabet::Read(const Json& model,
                                        const Vocabulary& vocabulary) {
  Alphabet alphabet;
  alphabet.byte_level_ = vocabulary.is_byte_level();
  for (size_t byte = 0; byte < alphabet.narrow_.size(); ++byte) {
    const std::string unit(1, static_cast<char>(byte));
    alphabet.narrow_[byte] =
        vocabulary.Find(alphabet.byte_level_ ? Spell(unit) : unit)
            .value_or(kNone);
  }
  if (!alphabet.byte_level_) {
    for (const auto& [token, id] : vocabulary.ids()) {
      if (token.size() > 1 && CharAt(token, 0) == token) {
        alphabet.wide_.emplace(CodePoint(token), id);
      }
    }
  }
  SW_ASSIGN_OR_RETURN(const bool byte_fallback,
                      ReadFlag(model, "model", "byte_fallback", false));
  if (byte_fallback) SW_RETURN_IF_ERROR(alphabet.ReadFallback(vocabulary));
  SW_RETURN_IF_ERROR(alphabet.ReadUnknown(model, vocabulary));
  return alphabet;
}

absl::Status Alphabet::ReadFallback(const Vocabulary& vocabulary) {
  if (byte_level_) {
    // If every byte has a token, nothing falls back.
    if (std::ranges::count(narrow_, kNone) == 0) return absl::OkStatus();
    return Unsupported("byte_fallback with a ByteLevel pre-tokenizer");
  }
  for (size_t byte = 0; byte < fallback_.size(); ++byte) {
    const std::string token = absl::StrFormat("<0x%02X>", byte);
    fallback_[byte] = vocabulary.Find(token).value_or(kNone);
    // Gemma has a token for the tab in place of <0x09>.
    const bool is_in_utf8 = byte != 0xC0 && byte != 0xC1 && byte < 0xF5;
    if (fallback_[byte] == kNone && narrow_[byte] == kNone && is_in_utf8) {
      return Unsupported("byte_fallback without the token ", token);
    }
  }
  falls_back_ = true;
  return absl::OkStatus();
}

absl::Status Alphabet::ReadUnknown(const Json& model,
                                   const Vocabulary& vocabulary) {
  SW_ASSIGN_OR_RETURN(fuse_unknown_,
                      ReadFlag(model, "model", "fuse_unk", false));
  const Json& unknown = Member(model, "unk_token");
  if (unknown.is_null()) return absl::OkStatus();
  if (!unknown.is_string()) {
    return Malformed("model.unk_token", "a string or null", unknown);
  }
  unknown_ =
      vocabulary.Find(unknown.get_ref<const std::string&>()).value_or(kNone);
  if (unknown_ == kNone && !falls_back_ &&
      std::ranges::count(narrow_, kNone) > 0) {
    return Malformed("model.unk_token", "in the vocabulary", unknown);
  }
  return absl::OkStatus();
}

int32_t Alphabet::Find(std::string_view unit) const {
  if (unit.size() == 1) return narrow_[static_cast<uint8_t>(unit[0])];
  const auto found = wide_.find(CodePoint(unit));
  return found == wide_.end() ? kNone : found->second;
}

void Alphabet::Split(std::string_view word, OnToken on_token) const {
  const auto unit_at = [&](size_t at) {
    return byte_level_ ? word.substr(at, 1) : CharAt(word, at);
  };
  for (size_t at = 0; at < word.size();) {
    const std::string_view unit = unit_at(at);
    const int32_t id = Find(unit);
    if (id == kNone && falls_back_) {
      for (const char byte : unit)
        on_token(fallback_[static_cast<uint8_t>(byte)], ++at);
      continue;
    }
    at += unit.size();
    if (id != kNone) {
      on_token(id, at);
    } else if (unknown_ != kNone) {
      while (fuse_unknown_ && at < word.size() && !Has(unit_at(at))) {
        at += unit_at(at).size();
      }
      on_token(unknown_, at);
    }
  }
}

}  // namespace shardwright::text
