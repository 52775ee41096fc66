#include "shardwright/models/hf/stored_names.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "shardwright/base/status.h"
#include "shardwright/models/hf/family.h"

namespace shardwright::hf {
namespace {

using Named = std::vector<std::pair<std::string, io::StoredTensor>>;

bool FollowsFromConfig(std::string_view name) {
  return name.ends_with(".rotary_emb.inv_freq") ||
         name.ends_with(io::kCausalMask) || name.ends_with(".attn.masked_bias");
}

// transformers 5 can store a layer's experts stacked: gate_up_proj as
// [experts, 2 * hidden, width], and down_proj as [experts, width, hidden].
Named Unstack(const std::string& name, const io::StoredTensor& tensor) {
  std::string_view stem = name;
  std::vector<std::string_view> parts;
  if (absl::ConsumeSuffix(&stem, ".experts.gate_up_proj")) {
    parts = {"w1", "w3"};
  } else if (absl::ConsumeSuffix(&stem, ".experts.down_proj")) {
    parts = {"w2"};
  }
  const Shape& shape = tensor.shape;
  if (parts.empty() || shape.size() != 3 || shape[0] > kMaxExpertCount ||
      shape[1] % std::ssize(parts) != 0) {
    return {{name, tensor}};
  }
  Named pieces;
  io::StoredTensor piece = tensor;
  piece.shape = {shape[1] / std::ssize(parts), shape[2]};
  for (int64_t expert = 0; expert < shape[0]; ++expert) {
    for (const std::string_view part : parts) {
      pieces.emplace_back(
          absl::StrCat(stem, ".experts.", expert, ".", part, ".weight"), piece);
      piece.start += Elements(piece.shape) * SizeOf(piece.type);
    }
  }
  return pieces;
}

absl::StatusOr<bool> SameValues(const io::StoredTensor& a,
                                const io::StoredTensor& b) {
  if (a.shape != b.shape) return false;
  const int64_t elements = Elements(a.shape);
  std::vector<float> left;
  std::vector<float> right;
  for (int64_t offset = 0; offset < elements; offset += io::kPieceElements) {
    left.resize(std::min(io::kPieceElements, elements - offset));
    right.resize(left.size());
    SW_RETURN_IF_ERROR(a.Read(offset, left));
    SW_RETURN_IF_ERROR(b.Read(offset, right));
    if (left != right) return false;
  }
  return true;
}

// A tied table may be stored under either of its names, or under both. Leaves
// it under the embedding's.
absl::Status Tie(std::string_view table, io::StoredTensors& tensors) {
  auto head = tensors.extract(std::string(kHead));
  if (head.empty()) return absl::OkStatus();
  const auto [embedding, moved] = tensors.emplace(table, head.mapped());
  if (moved) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const bool same,
                      SameValues(embedding->second, head.mapped()));
  if (same) return absl::OkStatus();
  return Invalid(head.mapped().file.path(),
                 ": tie_word_embeddings is true, but ", kHead, " differs from ",
                 table,
                 "; set model.config.tie_word_embeddings=false to train both");
}

}  // namespace

absl::StatusOr<io::StoredTensors> AsParameters(
    const ModelConfig& config, const io::StoredTensors& stored) {
  const Family& family = config.family();
  if (family.custom != nullptr) return stored;
  const bool is_bare =
      stored.contains(family.embedding.substr(family.prefix.size()));
  io::StoredTensors tensors;
  for (const auto& [stored_name, tensor] : stored) {
    if (FollowsFromConfig(stored_name)) continue;
    std::string name = stored_name;
    if (is_bare && name != kHead) name.insert(0, family.prefix);
    if (family.model_type == "mixtral") {
      absl::StrReplaceAll({{".mlp.", ".block_sparse_moe."}}, &name);
    }
    for (const auto& piece : Unstack(name, tensor)) {
      if (!tensors.insert(piece).second) {
        return Invalid(tensor.file.path(), ": tensor ", io::Show(piece.first),
                       " is stored under two names");
      }
    }
  }
  if (config.is_tied()) SW_RETURN_IF_ERROR(Tie(family.embedding, tensors));
  return tensors;
}

}  // namespace shardwright::hf
