#include "shardwright/data/tokenizer/normalizer.h"

#include <cstddef>
#include <cstdint>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/data/tokenizer/nfc.h"

namespace shardwright::text {

absl::Status WithSpacesMarked(const Piece& piece, std::string_view prefix,
                              std::string_view mark, TokenSink& sink,
                              OnPiece on_piece) {
  if (prefix.empty() && mark.empty()) return on_piece(piece);
  const std::string_view text = piece.text;
  std::string marked;
  marked.reserve(prefix.size() + 2 * text.size());
  std::vector<Edit> edits;
  const auto put = [&](ByteSpan from, std::string_view to) {
    if (sink.wants_spans()) {
      edits.push_back({from, {marked.size(), marked.size() + to.size()}});
    }
    marked += to;
  };
  if (!prefix.empty()) put({0, 0}, prefix);
  size_t done = 0;
  while (!mark.empty()) {
    const size_t space = text.find(' ', done);
    if (space == std::string_view::npos) break;
    marked.append(text, done, space - done);
    done = space + 1;
    put({space, done}, mark);
  }
  marked.append(text, done);
  const size_t first = sink.span_count();
  SW_RETURN_IF_ERROR(on_piece({marked}));
  sink.MapBack(first, piece, edits);
  return absl::OkStatus();
}

absl::StatusOr<Normalizer> Normalizer::Read(const Json& section) {
  SW_ASSIGN_OR_RETURN(const std::vector<Step> steps,
                      ReadSteps(section, "normalizer", "normalizers"));
  Normalizer normalizer;
  for (const Step& step : steps) SW_RETURN_IF_ERROR(normalizer.ReadStep(step));
  return normalizer;
}

absl::Status Normalizer::ReadStep(const Step& step) {
  if (step.type == "NFC") {
    if (has_prefix() || !mark_.empty()) {
      return Unsupported("the normalizer NFC after Prepend or Replace");
    }
    nfc_ = true;
  } else if (step.type == "Prepend") {
    if (has_prefix()) return Unsupported("a second Prepend normalizer");
    SW_ASSIGN_OR_RETURN(prefix_, ReadCharacter(step, "prepend"));
  } else if (step.type == "Replace") {
    const Json& pattern = Member(*step.json, "pattern");
    if (Member(pattern, "String") != " ") {
      return Unsupported("a Replace normalizer with the pattern ",
                         Show(pattern));
    }
    if (!mark_.empty()) return Unsupported("a second Replace normalizer");
    SW_ASSIGN_OR_RETURN(mark_, ReadCharacter(step, "content"));
    if (prefix_ == " ") prefix_ = mark_;
  } else {
    return Unsupported("the normalizer ", Quote(step.type));
  }
  return absl::OkStatus();
}

absl::Status Normalizer::Apply(const Piece& piece, bool continues,
                               TokenSink& sink, OnPiece on_piece) const {
  const std::string_view prefix = continues ? std::string_view() : prefix_;
  if (!nfc_) return WithSpacesMarked(piece, prefix, mark_, sink, on_piece);
  std::string buffer;
  std::vector<Edit> edits;
  const std::string_view composed =
      ToNfc(piece.text, buffer, sink.wants_spans() ? &edits : nullptr);
  const size_t first = sink.span_count();
  SW_RETURN_IF_ERROR(
      WithSpacesMarked({composed}, prefix, mark_, sink, on_piece));
  sink.MapBack(first, piece, edits);
  return absl::OkStatus();
}

std::string Normalizer::Normalize(std::string_view text, bool continues) const {
  std::string normal;
  std::vector<int32_t> no_ids;
  TokenSink sink(no_ids, nullptr);
  Apply({text}, continues, sink, [&](const Piece& piece) {
    normal = piece.text;
    return absl::OkStatus();
  }).IgnoreError();
  return normal;
}

}  // namespace shardwright::text
