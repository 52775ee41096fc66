#include "shardwright/models/hf/stored_names.h"

#include <algorithm>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "shardwright/base/status.h"
#include "shardwright/io/json.h"

namespace shardwright::hf {
namespace {

using Named = std::vector<std::pair<std::string, io::StoredTensor>>;

// `name`, with its `ending` replaced by `pattern` at `index`.
std::string Indexed(std::string_view name, std::string_view ending,
                    std::string_view pattern, int64_t index) {
  name.remove_suffix(ending.size());
  return absl::StrCat(
      name, absl::StrReplaceAll(pattern, {{"{}", absl::StrCat(index)}}));
}

// The tensors that a fused one consists of, or else the tensor itself.
Named Unfuse(const TensorNames& names, const std::string& name,
             const io::StoredTensor& tensor) {
  const auto rule = std::ranges::find_if(
      names.fused,
      [&](const FusedTensor& f) { return name.ends_with(f.fused); });
  const Shape& shape = tensor.shape;
  if (rule == names.fused.end() || rule->parts.empty() || shape.size() != 3 ||
      shape[0] > kMaxExpertCount || shape[1] % std::ssize(rule->parts) != 0) {
    return {{name, tensor}};
  }
  Named pieces;
  io::StoredTensor piece = tensor;
  piece.shape = {shape[1] / std::ssize(rule->parts), shape[2]};
  for (int64_t index = 0; index < shape[0]; ++index) {
    for (const std::string& part : rule->parts) {
      pieces.emplace_back(Indexed(name, rule->fused, part, index), piece);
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
absl::Status Tie(const TensorNames& names, io::StoredTensors& tensors) {
  const std::string& table = names.embedding;
  auto head = tensors.extract(names.head);
  if (head.empty()) return absl::OkStatus();
  const auto [embedding, moved] = tensors.emplace(table, head.mapped());
  if (moved) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const bool same,
                      SameValues(embedding->second, head.mapped()));
  if (same) return absl::OkStatus();
  return Invalid(head.mapped().file.path(),
                 ": tie_word_embeddings is true, but ", names.head,
                 " differs from ", table,
                 "; set model.config.tie_word_embeddings=false to train both");
}

// Fills `values` from equally large tensors that lie end to end.
absl::Status ReadJoined(std::span<const io::StoredTensor> tensors,
                        int64_t offset, std::span<float> values) {
  const int64_t size = Elements(tensors.front().shape);
  while (offset >= size && tensors.size() > 1) {
    tensors = tensors.subspan(1);
    offset -= size;
  }
  while (offset + std::ssize(values) > size && tensors.size() > 1) {
    SW_RETURN_IF_ERROR(
        tensors.front().Read(offset, values.first(size - offset)));
    values = values.subspan(size - offset);
    tensors = tensors.subspan(1);
    offset = 0;
  }
  return tensors.front().Read(offset, values);
}

}  // namespace

std::vector<StoredPart> StoredParts(const ModelConfig& config) {
  const std::vector<StackedParameter>& rules = config.family().tensors.stacked;
  std::vector<StoredPart> parts;
  for (const io::TensorSpec& parameter : config.Tensors()) {
    const std::string& name = parameter.name;
    const auto rule = std::ranges::find_if(
        rules,
        [&](const StackedParameter& s) { return name.ends_with(s.parameter); });
    if (rule == rules.end() || parameter.shape.empty()) {
      parts.push_back({parameter, name});
      continue;
    }
    const Shape shape(parameter.shape.begin() + 1, parameter.shape.end());
    for (int64_t index = 0; index < parameter.shape[0]; ++index) {
      parts.push_back(
          {{Indexed(name, rule->parameter, rule->stored, index), shape},
           name,
           index * Elements(shape)});
    }
  }
  return parts;
}

absl::StatusOr<io::StoredTensors> AsExported(const ModelConfig& config,
                                             const io::StoredTensors& stored) {
  const TensorNames& names = config.family().tensors;
  const bool is_bare =
      stored.contains(names.embedding.substr(names.base_prefix.size()));
  io::StoredTensors tensors;
  for (const auto& [stored_name, tensor] : stored) {
    std::string name = stored_name;
    if (std::ranges::any_of(names.buffers, [&](const std::string& end) {
          return name.ends_with(end);
        })) {
      continue;
    }
    if (is_bare && name != names.head) name.insert(0, names.base_prefix);
    absl::StrReplaceAll(names.renames, &name);
    for (const auto& piece : Unfuse(names, name, tensor)) {
      if (!tensors.insert(piece).second) {
        return Invalid(tensor.file.path(), ": tensor ", io::Show(piece.first),
                       " is stored under two names");
      }
    }
  }
  if (config.is_tied()) SW_RETURN_IF_ERROR(Tie(names, tensors));
  return tensors;
}

io::TensorSource ParameterReader(const std::vector<StoredPart>& parts,
                                 const io::StoredTensors& tensors) {
  const auto parameters = std::make_shared<
      std::map<std::string, std::vector<io::StoredTensor>, std::less<>>>();
  for (const StoredPart& part : parts) {
    (*parameters)[part.parameter].push_back(tensors.at(part.tensor.name));
  }
  return [parameters](std::string_view name, int64_t offset,
                      std::span<float> values) {
    const auto found = parameters->find(name);
    if (found == parameters->end()) {
      return Invalid("the loaded weights have no tensor ", io::Show(name));
    }
    return ReadJoined(found->second, offset, values);
  };
}

}  // namespace shardwright::hf
