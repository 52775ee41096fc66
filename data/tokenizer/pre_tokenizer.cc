#include "shardwright/data/tokenizer/pre_tokenizer.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "shardwright/base/status.h"
#include "shardwright/data/tokenizer/normalizer.h"

namespace shardwright::text {
namespace {

// What ByteLevel splits by.
constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// What Digits splits by. Rust's is_numeric knows the numerals of Unicode 17,
// while PCRE2 and Oniguruma stop at 16.
constexpr std::string_view kDigit =
    R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";

}  // namespace

absl::StatusOr<PreTokenizer> PreTokenizer::Read(const Json& section) {
  SW_ASSIGN_OR_RETURN(const std::vector<Step> steps,
                      ReadSteps(section, "pre_tokenizer", "pretokenizers"));
  PreTokenizer result;
  for (const Step& step : steps) {
    if (result.byte_level_) {
      return Unsupported("the pre-tokenizer ", Quote(step.type),
                         " after ByteLevel");
    }
    if (step.type == "Metaspace") {
      if (&step != &steps.front())
        return Unsupported("Metaspace after another pre-tokenizer");
      SW_RETURN_IF_ERROR(result.ReadMetaspace(step));
      continue;
    }
    result.byte_level_ = step.type == "ByteLevel";
    SW_ASSIGN_OR_RETURN(Stage stage, ReadStage(step));
    if (stage.prefix_space || stage.pattern.has_value()) {
      result.stages_.push_back(std::move(stage));
    }
  }
  return result;
}

absl::Status PreTokenizer::ReadMetaspace(const Step& step) {
  SW_ASSIGN_OR_RETURN(mark_, ReadCharacter(step, "replacement"));
  SW_ASSIGN_OR_RETURN(splits_at_marks_,
                      ReadFlag(*step.json, step.type, "split", true));
  // Old files have this flag in place of a scheme.
  SW_ASSIGN_OR_RETURN(const bool adds, ReadFlag(*step.json, step.type,
                                                "add_prefix_space", true));
  const Json& scheme = Member(*step.json, "prepend_scheme");
  if (!scheme.is_null() && scheme != "always" && scheme != "first" &&
      scheme != "never") {
    return Malformed("Metaspace.prepend_scheme", "always, first or never",
                     scheme);
  }
  marks_first_ = adds && scheme != "never";
  marks_later_ = marks_first_ && scheme != "first";
  return absl::OkStatus();
}

absl::StatusOr<PreTokenizer::Stage> PreTokenizer::ReadStage(const Step& step) {
  if (step.type == "Split") return ReadSplit(*step.json);
  Stage stage;
  if (step.type == "Digits") {
    SW_ASSIGN_OR_RETURN(const bool each,
                        ReadFlag(*step.json, step.type, "individual_digits"));
    SW_ASSIGN_OR_RETURN(
        stage.pattern, Pattern::Compile(absl::StrCat(kDigit, each ? "" : "+")));
  } else if (step.type == "ByteLevel") {
    SW_ASSIGN_OR_RETURN(stage.prefix_space,
                        ReadFlag(*step.json, step.type, "add_prefix_space"));
    SW_ASSIGN_OR_RETURN(const bool use_regex,
                        ReadFlag(*step.json, step.type, "use_regex", true));
    if (use_regex) {
      SW_ASSIGN_OR_RETURN(stage.pattern, Pattern::Compile(kGpt2Pattern));
    }
  } else {
    return Unsupported("the pre-tokenizer ", Quote(step.type));
  }
  return stage;
}

absl::StatusOr<PreTokenizer::Stage> PreTokenizer::ReadSplit(const Json& split) {
  const Json& pattern = Member(split, "pattern");
  const Json& literal = Member(pattern, "String");
  const Json& source = literal.is_null() ? Member(pattern, "Regex") : literal;
  if (!source.is_string() || pattern.size() != 1) {
    return Malformed("Split.pattern", "a Regex or a String", pattern);
  }
  SW_ASSIGN_OR_RETURN(const bool invert, ReadFlag(split, "Split", "invert"));
  const Json& behavior = Member(split, "behavior");
  Gaps gaps = Gaps::kKept;
  if (behavior == "Removed" && invert) {
    gaps = Gaps::kRemoved;
  } else if (behavior == "MergedWithPrevious" && !invert) {
    gaps = Gaps::kJoinNextMatch;
  } else if (behavior != "Isolated") {
    return Unsupported("a Split pre-tokenizer with the behavior ",
                       Show(behavior));
  }
  const auto& text = source.get_ref<const std::string&>();
  absl::StatusOr<Pattern> compiled =
      Pattern::Compile(literal.is_null() ? text : EscapePattern(text));
  if (!compiled.ok()) {
    return Unsupported("a Split pattern with ", compiled.status().message());
  }
  return Stage{.pattern = *std::move(compiled), .gaps = gaps};
}

absl::Status PreTokenizer::Split(const Piece& piece, Place place,
                                 TokenSink& sink, OnWord on_word) const {
  if (mark_.empty()) return SplitFrom(0, piece, sink, on_word);
  const bool prefixed = ((place == Place::kFirst && marks_first_) ||
                         (place == Place::kLater && marks_later_)) &&
                        !piece.text.starts_with(' ') &&
                        !piece.text.starts_with(mark_);
  const auto split = [&](const Piece& marked) {
    const std::string_view text = marked.text;
    for (size_t at = 0; at < text.size();) {
      const size_t end = splits_at_marks_
                             ? std::min(text.find(mark_, at + 1), text.size())
                             : text.size();
      SW_RETURN_IF_ERROR(SplitFrom(0, marked.Sub(at, end), sink, on_word));
      at = end;
    }
    return absl::OkStatus();
  };
  return WithSpacesMarked(piece, prefixed ? mark_ : std::string_view(), mark_,
                          sink, split);
}

absl::Status PreTokenizer::SplitFrom(size_t index, const Piece& piece,
                                     TokenSink& sink, OnWord on_word) const {
  if (index == stages_.size()) {
    on_word(piece);
    return absl::OkStatus();
  }
  if (!stages_[index].prefix_space || piece.text.starts_with(' ')) {
    return SplitByPattern(index, piece, sink, on_word);
  }
  const std::string spaced = absl::StrCat(" ", piece.text);
  const size_t first = sink.span_count();
  SW_RETURN_IF_ERROR(SplitByPattern(index, {spaced}, sink, on_word));
  const Edit space = {.from = {0, 0}, .to = {0, 1}};
  sink.MapBack(first, piece, {&space, 1});
  return absl::OkStatus();
}

absl::Status PreTokenizer::SplitByPattern(size_t index, const Piece& piece,
                                          TokenSink& sink,
                                          OnWord on_word) const {
  const Stage& stage = stages_[index];
  if (!stage.pattern.has_value())
    return SplitFrom(index + 1, piece, sink, on_word);
  const std::string_view text = piece.text;
  for (size_t at = 0; at < text.size();) {
    SW_ASSIGN_OR_RETURN(const std::string_view match,
                        stage.pattern->regex.Find(text, at));
    size_t begin = match.data() - text.data();
    const size_t end = begin + match.size();
    if (stage.gaps == Gaps::kJoinNextMatch) begin = at;
    if (begin > at && stage.gaps == Gaps::kKept) {
      SW_RETURN_IF_ERROR(
          SplitFrom(index + 1, piece.Sub(at, begin), sink, on_word));
    }
    if (begin == end) break;
    at = end;
    SW_RETURN_IF_ERROR(
        SplitFrom(index + 1, piece.Sub(begin, at), sink, on_word));
  }
  return absl::OkStatus();
}

PreTokenizer::Cut PreTokenizer::Judge(std::string_view before,
                                      std::string_view after) const {
  if (splits_at_marks_ && after == mark_) return Cut::kBetweenWords;
  // Until some stage splits here, none may notice the cut.
  const std::string pair = absl::StrCat(before, after);
  for (const Stage& stage : stages_) {
    if (stage.prefix_space && after != " ") return Cut::kUnsafe;
    if (!stage.pattern.has_value()) continue;
    if (stage.pattern->joins.Matches(pair)) return Cut::kUnsafe;
    if (stage.gaps != Gaps::kJoinNextMatch &&
        stage.pattern->starts.Matches(after)) {
      return Cut::kBetweenWords;
    }
  }
  return Cut::kAtMostSplitsWord;
}

}  // namespace shardwright::text
