#include "shardwright/data/tokenizer/added_tokens.h"

#include <algorithm>
#include <string>

#include "absl/base/no_destructor.h"
#include "shardwright/base/status.h"
#include "shardwright/data/tokenizer/regex.h"
#include "shardwright/data/tokenizer/utf8.h"

namespace shardwright::text {
namespace {

// These two are \s and \w in Rust's regex crate.
bool IsSpace(std::string_view character) {
  static const absl::NoDestructor<Regex> space(
      *Regex::Compile(R"(\p{White_Space})"));
  return space->Matches(character);
}

bool IsWord(std::string_view character) {
  static const absl::NoDestructor<Regex> word(
      *Regex::Compile(R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])"));
  return word->Matches(character);
}

absl::StatusOr<AddedToken> ReadToken(const Json& entry) {
  constexpr std::string_view kName = "added_tokens";
  const std::optional<int32_t> id = AsId(Member(entry, "id"));
  if (!id.has_value() || !Member(entry, "content").is_string()) {
    return Malformed(kName, "objects with an id and a content", entry);
  }
  AddedToken token{.id = *id};
  SW_ASSIGN_OR_RETURN(token.lstrip, ReadFlag(entry, kName, "lstrip"));
  SW_ASSIGN_OR_RETURN(token.rstrip, ReadFlag(entry, kName, "rstrip"));
  SW_ASSIGN_OR_RETURN(token.single_word, ReadFlag(entry, kName, "single_word"));
  return token;
}

}  // namespace

bool TokenMatcher::Add(std::string_view content, const AddedToken& token) {
  size_t node = 0;
  for (const char byte : content) {
    const auto [edge, is_new] = edges_.try_emplace({node, byte}, nodes_.size());
    if (is_new) nodes_.emplace_back();
    node = edge->second;
  }
  strips_ |= token.lstrip || token.rstrip;
  single_words_ |= token.single_word;
  if (nodes_[node].has_value()) return false;
  nodes_[node] = token;
  first_bytes_[static_cast<uint8_t>(content[0])] = true;
  longest_ = std::max(longest_, content.size());
  return true;
}

TokenMatcher::Match TokenMatcher::LongestAt(std::string_view text,
                                            size_t begin) const {
  Match match;
  size_t node = 0;
  for (size_t at = begin; at < text.size(); ++at) {
    const auto edge = edges_.find(std::pair(node, text[at]));
    if (edge == edges_.end()) return match;
    node = edge->second;
    if (nodes_[node].has_value()) match = {&*nodes_[node], at + 1};
  }
  match.may_grow = true;
  return match;
}

absl::Status TokenMatcher::Split(const Piece& piece, TokenSink& sink,
                                 OnPiece on_text) const {
  const std::string_view text = piece.text;
  size_t done = 0;
  size_t spaces_end = 0;  // So that no run is scanned twice.
  for (size_t at = 0; longest_ > 0 && at < text.size();) {
    const Match match = first_bytes_[static_cast<uint8_t>(text[at])]
                            ? LongestAt(text, at)
                            : Match{};
    if (match.token == nullptr) {
      ++at;
      continue;
    }
    // As in `tokenizers`, the search goes on from the token's own end, even if
    // it is passed over or swallows more.
    size_t begin = std::exchange(at, match.end);
    size_t end = match.end;
    if (match.token->single_word &&
        (IsWord(CharBefore(text, begin)) || IsWord(CharAt(text, end)))) {
      continue;
    }
    if (match.token->lstrip) {
      begin = std::max(begin, done);
      while (begin > done && IsSpace(CharBefore(text, begin))) {
        begin -= CharBefore(text, begin).size();
      }
    }
    if (match.token->rstrip) {
      end = std::max(end, spaces_end);
      while (IsSpace(CharAt(text, end))) end += CharAt(text, end).size();
      spaces_end = end;
    }
    if (done < begin) {
      SW_RETURN_IF_ERROR(on_text(piece.Sub(done, begin)));
    }
    if (begin < end) {
      sink.Add(match.token->id, piece.offset + begin, piece.offset + end);
    }
    done = end;
  }
  return done < text.size() ? on_text(piece.Sub(done, text.size()))
                            : absl::OkStatus();
}

bool TokenMatcher::Binds(std::string_view text, size_t at,
                         bool touching) const {
  if (strips_ && IsSpace(CharBefore(text, at))) return true;
  // With flags, a token also depends on the characters next to it.
  const size_t margin = touching || strips_ || single_words_ ? 1 : 0;
  for (size_t begin = at - std::min(at, longest_); begin < at + margin;
       ++begin) {
    const Match match = LongestAt(text, begin);
    if (match.may_grow || (match.token != nullptr && match.end + margin > at)) {
      return true;
    }
  }
  return false;
}

absl::StatusOr<AddedTokens> AddedTokens::Read(const Json& section,
                                              const Normalizer& normalizer,
                                              Vocabulary& vocabulary) {
  if (!section.is_null() && !section.is_array()) {
    return Malformed("added_tokens", "a list", section);
  }
  AddedTokens result;
  auto next_id = static_cast<int32_t>(vocabulary.ids().size());
  for (const Json& entry : section) {
    SW_ASSIGN_OR_RETURN(const AddedToken token, ReadToken(entry));
    SW_ASSIGN_OR_RETURN(const bool normalized,
                        ReadFlag(entry, "added_tokens", "normalized"));
    const auto& content =
        Member(entry, "content").get_ref<const std::string&>();
    if (content.empty()) continue;
    SW_ASSIGN_OR_RETURN(const bool special,
                        ReadFlag(entry, "added_tokens", "special", false));
    if (special) result.special.push_back(token.id);
    TokenMatcher& matcher = normalized ? result.normalized : result.raw;
    if (!result.ids.emplace(content, token.id).second ||
        !matcher.Add(normalized
                         ? normalizer.Normalize(content, /*continues=*/false)
                         : content,
                     token)) {
      return Invalid("the added token ", Quote(content), " appears twice");
    }
    if (normalized) {
      for (const bool continues : {false, true}) {
        result.normalized_anywhere.Add(normalizer.Normalize(content, continues),
                                       token);
      }
    }
    // `tokenizers` works the id out for itself. If the file has another, there
    // is no telling which one the model knows.
    const std::optional<int32_t> known = vocabulary.Find(content);
    const int32_t id = known.has_value() ? *known : next_id++;
    if (id != token.id) {
      return Invalid("the added token ", Quote(content), " has the id ",
                     token.id, ", but Hugging Face's tokenizers gives it ", id,
                     "; load and save the file with that library");
    }
    if (!known.has_value() && !vocabulary.Add(id, content)) {
      return Invalid("the added token ", Quote(content), " has the id ", id,
                     ", which 'model.vocab' gives to another token");
    }
  }
  std::ranges::sort(result.special);
  return result;
}

}  // namespace shardwright::text
