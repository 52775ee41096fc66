#include "shardwright/data/tokenizer/tokenizer.h"

#include <algorithm>
#include <array>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/data/tokenizer/added_tokens.h"
#include "shardwright/data/tokenizer/bpe.h"
#include "shardwright/data/tokenizer/fields.h"
#include "shardwright/data/tokenizer/nfc.h"
#include "shardwright/data/tokenizer/normalizer.h"
#include "shardwright/data/tokenizer/post_processor.h"
#include "shardwright/data/tokenizer/pre_tokenizer.h"
#include "shardwright/data/tokenizer/utf8.h"
#include "shardwright/data/tokenizer/vocabulary.h"
#include "shardwright/io/json.h"
#include "xxhash.h"

namespace shardwright::text {
namespace {

constexpr int kByteValues = 256;

std::string Digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return absl::StrFormat("%016x%016x", hash.high64, hash.low64);
}

// These sections may be absent, so a damaged name would quietly change the ids.
absl::Status CheckSectionNames(const Json& file) {
  const std::array<std::string, 3> sections = {"added_tokens", "normalizer",
                                               "post_processor"};
  for (const auto& [key, value] : file.get_ref<const Json::object_t&>()) {
    if (std::ranges::find(sections, key) != sections.end()) continue;
    const std::string hint = DidYouMean(key, sections);
    if (!hint.empty()) return Invalid("unknown key ", Quote(key), hint);
  }
  return absl::OkStatus();
}

absl::StatusOr<Spelling> SpellingOf(const Json& model,
                                    const Normalizer& normalizer,
                                    const PreTokenizer& pre_tokenizer) {
  Spelling spelling{.byte_level = pre_tokenizer.is_byte_level(),
                    .mark = pre_tokenizer.mark().empty()
                                ? normalizer.mark()
                                : pre_tokenizer.mark()};
  SW_ASSIGN_OR_RETURN(spelling.byte_fallback,
                      ReadFlag(model, "model", "byte_fallback", false));
  if (spelling.byte_level && !spelling.mark.empty()) {
    return Unsupported("ByteLevel after Metaspace or Replace");
  }
  if (!spelling.byte_level && !spelling.byte_fallback &&
      spelling.mark.empty()) {
    return Unsupported(
        "BPE without a ByteLevel pre-tokenizer, byte_fallback or a mark for "
        "spaces");
  }
  return spelling;
}

}  // namespace

// The stages, in the order in which a text meets them.
struct Tokenizer::State {
  absl::Status Read(const Json& json);
  // `start` is the place of the text's first piece.
  absl::Status Encode(std::string_view text, Place start,
                      TokenSink& sink) const;
  // Whether every stage treats the two sides of `at` as texts of their own.
  bool CanCut(std::string_view text, size_t at) const;

  bool has_prefix() const {
    return normalizer.has_prefix() || pre_tokenizer.has_prefix();
  }

  AddedTokens added;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  Vocabulary vocabulary;
  Bpe bpe;
  Affixes affixes;
  std::string identity;
};

absl::Status Tokenizer::State::Read(const Json& json) {
  const Json& model = Member(json, "model");
  if (!model.is_object()) {
    return Invalid("is not a tokenizer.json: it has no 'model' object");
  }
  // The model goes first, as it says most about what kind of tokenizer this is.
  SW_RETURN_IF_ERROR(Bpe::CheckKind(model));
  SW_RETURN_IF_ERROR(CheckSectionNames(json));
  SW_ASSIGN_OR_RETURN(normalizer, Normalizer::Read(Member(json, "normalizer")));
  SW_ASSIGN_OR_RETURN(pre_tokenizer,
                      PreTokenizer::Read(Member(json, "pre_tokenizer")));
  SW_ASSIGN_OR_RETURN(const Spelling spelling,
                      SpellingOf(model, normalizer, pre_tokenizer));
  SW_ASSIGN_OR_RETURN(vocabulary,
                      Vocabulary::Read(Member(model, "vocab"), spelling));
  SW_ASSIGN_OR_RETURN(bpe, Bpe::Read(model, vocabulary));
  SW_ASSIGN_OR_RETURN(added, AddedTokens::Read(Member(json, "added_tokens"),
                                               normalizer, vocabulary));
  SW_ASSIGN_OR_RETURN(affixes, ReadPostProcessor(Member(json, "post_processor"),
                                                 vocabulary.size()));
  return absl::OkStatus();
}

absl::Status Tokenizer::State::Encode(std::string_view text, Place start,
                                      TokenSink& sink) const {
  if (ValidUtf8Size(text) < text.size()) return Invalid("not valid UTF-8");
  const auto encode_word = [&](const Piece& word) { bpe.Encode(word, sink); };
  const auto encode_raw = [&](const Piece& raw) {
    const Place place = raw.offset == 0 ? start : Place::kLater;
    const auto encode_normal = [&](const Piece& normal) {
      return added.normalized.Split(normal, sink, [&](const Piece& piece) {
        return pre_tokenizer.Split(
            piece, piece.offset == normal.offset ? place : Place::kLater, sink,
            encode_word);
      });
    };
    return normalizer.Apply(raw, place == Place::kContinued, sink,
                            encode_normal);
  };
  absl::Status status = added.raw.Split({text}, sink, encode_raw);
  if (!status.ok()) sink.Undo();
  return status;
}

bool Tokenizer::State::CanCut(std::string_view text, size_t at) const {
  const auto marked = [&](std::string_view character) {
    for (const std::string* mark :
         {&normalizer.mark(), &pre_tokenizer.mark()}) {
      if (character == " " && !mark->empty()) character = *mark;
    }
    return character;
  };
  const std::string_view before = marked(CharBefore(text, at));
  const std::string_view after = marked(CharAt(text, at));
  const PreTokenizer::Cut cut = pre_tokenizer.Judge(before, after);
  if (cut == PreTokenizer::Cut::kUnsafe ||
      (cut == PreTokenizer::Cut::kAtMostSplitsWord &&
       !bpe.Separates(before, after))) {
    return false;
  }
  // What follows an added token may get a prefix, which a continuation does
  // not.
  if (added.raw.Binds(text, at, /*touching=*/has_prefix())) return false;

  const size_t reach = std::max<size_t>(added.normalized_anywhere.longest(), 1);
  size_t begin = at - std::min(at, reach);
  while (IsContinuation(text[begin])) --begin;
  size_t end = std::min(at + reach, text.size());
  while (end < text.size() && IsContinuation(text[end])) ++end;
  // The later stages see normalized text, so NFC must leave alone all that they
  // are asked about. One more stable character after it rules out a mark that
  // would change its end.
  if (normalizer.nfc() && end == text.size()) return false;
  end += CharAt(text, end).size();
  if (normalizer.nfc() && !IsNfcStable(text.substr(begin, end - begin)))
    return false;
  const std::string left =
      normalizer.Normalize(text.substr(begin, at - begin), /*continues=*/true);
  const std::string right =
      normalizer.Normalize(text.substr(at, end - at), /*continues=*/true);
  return !added.normalized_anywhere.Binds(left + right, left.size(),
                                          /*touching=*/has_prefix());
}

Tokenizer Tokenizer::Bytes() { return Tokenizer(nullptr); }

absl::StatusOr<Tokenizer> Tokenizer::Parse(std::string_view json,
                                           std::string_view path) {
  if (std::cmp_greater(json.size(), kMaxTokenizerBytes)) {
    return Invalid(path, ": is larger than ", FormatBytes(kMaxTokenizerBytes));
  }
  const absl::StatusOr<Json> tree = io::ParseJson(json);
  SW_RETURN_IF_ERROR(WithContext(tree.status(), path));
  return FromTree(*tree, json, path);
}

absl::StatusOr<Tokenizer> Tokenizer::FromTree(const Json& tree,
                                              std::string_view json,
                                              std::string_view path) {
  auto state = std::make_shared<State>();
  SW_RETURN_IF_ERROR(WithContext(state->Read(tree), path));
  state->identity = Digest(json);
  return Tokenizer(std::move(state));
}

int64_t Tokenizer::size() const {
  return is_bytes() ? kByteValues : state_->vocabulary.size();
}

absl::Status Tokenizer::Encode(std::string_view text,
                               std::vector<int32_t>& ids) const {
  if (is_bytes()) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    ids.insert(ids.end(), bytes, bytes + text.size());
    return absl::OkStatus();
  }
  TokenSink sink(ids, nullptr);
  return state_->Encode(text, Place::kFirst, sink);
}

absl::Status Tokenizer::EncodeContinuation(std::string_view text,
                                           std::vector<int32_t>& ids) const {
  if (is_bytes()) return Encode(text, ids);
  TokenSink sink(ids, nullptr);
  return state_->Encode(text, Place::kContinued, sink);
}

absl::Status Tokenizer::EncodeWithOffsets(std::string_view text,
                                          std::vector<int32_t>& ids,
                                          std::vector<ByteSpan>& spans) const {
  if (is_bytes()) {
    for (size_t at = 0; at < text.size(); ++at) spans.push_back({at, at + 1});
    return Encode(text, ids);
  }
  TokenSink sink(ids, &spans);
  return state_->Encode(text, Place::kFirst, sink);
}

bool Tokenizer::marks_start() const {
  return !is_bytes() && state_->has_prefix();
}

std::span<const int32_t> Tokenizer::prefix() const {
  if (is_bytes()) return {};
  return state_->affixes.prefix;
}

std::span<const int32_t> Tokenizer::suffix() const {
  if (is_bytes()) return {};
  return state_->affixes.suffix;
}

size_t Tokenizer::SafeCut(std::string_view text) const {
  if (is_bytes()) return text.size();
  const size_t valid = ValidUtf8Size(text);
  // Nothing that follows can mend this, so the caller need not read on.
  if (text.size() - valid >= kMaxCharBytes) return valid + 1;
  text = text.substr(0, valid);
  for (size_t at = valid; at-- > 1;) {
    if (!IsContinuation(text[at]) && state_->CanCut(text, at)) return at;
  }
  return 0;
}

std::string Tokenizer::Decode(int32_t id) const {
  if (!is_bytes()) return std::string(state_->vocabulary.Bytes(id));
  if (id < 0 || id >= kByteValues) return "";
  return {static_cast<char>(id)};
}

std::optional<int32_t> Tokenizer::Find(std::string_view token) const {
  if (is_bytes()) return std::nullopt;
  const auto found = state_->added.ids.find(token);
  if (found == state_->added.ids.end()) return std::nullopt;
  return found->second;
}

bool Tokenizer::IsSpecial(int32_t id) const {
  return !is_bytes() && std::ranges::binary_search(state_->added.special, id);
}

const std::string& Tokenizer::identity() const {
  static const absl::NoDestructor<std::string> bytes(Digest("bytes"));
  return is_bytes() ? *bytes : state_->identity;
}

size_t FindInvalidUtf8(std::string_view text) {
  const size_t valid = ValidUtf8Size(text);
  return valid == text.size() ? std::string_view::npos : valid;
}

}  // namespace shardwright::text
