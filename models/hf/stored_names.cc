#include "shardwright/models/hf/stored_names.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "shardwright/base/status.h"
#include "shardwright/io/json.h"
#include "shardwright/models/hf/wrapper.h"

namespace shardwright::hf {
namespace {

// Older GPT-2 files hold masks, of any type, under names that end like this.
constexpr std::string_view kCausalMask = ".attn.bias";

// `name`, with its `ending` replaced by `pattern` at `index`.
std::string Indexed(std::string_view name, std::string_view ending,
                    std::string_view pattern, int64_t index) {
  name.remove_suffix(ending.size());
  return absl::StrCat(
      name, absl::StrReplaceAll(pattern, {{"{}", absl::StrCat(index)}}));
}

// The tensors that a fused one consists of, in order, or else none.
std::vector<io::TensorSpec> PiecesOf(const TensorNames& names,
                                     const io::TensorSpec& tensor) {
  const auto& [name, shape] = tensor;
  const auto rule = std::ranges::find_if(
      names.fused,
      [&](const FusedTensor& f) { return tensor.name.ends_with(f.fused); });
  std::vector<io::TensorSpec> pieces;
  if (rule == names.fused.end() || rule->parts.empty() || shape.size() != 3 ||
      shape[0] > kMaxExpertCount || shape[1] % std::ssize(rule->parts) != 0) {
    return pieces;
  }
  for (int64_t index = 0; index < shape[0]; ++index) {
    for (const std::string& part : rule->parts) {
      pieces.push_back({Indexed(name, rule->fused, part, index),
                        {shape[1] / std::ssize(rule->parts), shape[2]}});
    }
  }
  return pieces;
}

absl::Status AddOwn(const std::string& name, const FileTensor& tensor,
                    FileTensors& tensors) {
  if (tensors.emplace(name, tensor).second) return absl::OkStatus();
  return Invalid(tensor.path, ": tensor ", io::Show(name),
                 " is stored under two names");
}

// Adds the pieces of a fused tensor, or else the tensor itself.
absl::Status AddUnfused(const TensorNames& names, const std::string& name,
                        const FileTensor& tensor, FileTensors& tensors) {
  const std::vector<io::TensorSpec> pieces =
      PiecesOf(names, {name, tensor.shape()});
  if (pieces.empty()) return AddOwn(name, tensor, tensors);
  int64_t start = 0;
  for (const io::TensorSpec& piece : pieces) {
    const auto read = [whole = tensor.read, start](int64_t offset,
                                                   std::span<float> values) {
      return whole(start + offset, values);
    };
    SW_RETURN_IF_ERROR(AddOwn(
        piece.name,
        {tensor.path, {piece.name, tensor.stored.type, piece.shape}, read},
        tensors));
    start += Elements(piece.shape);
  }
  return absl::OkStatus();
}

bool IsBuffer(const TensorNames& names, const FileTensor& tensor) {
  const std::string& name = tensor.stored.name;
  return (!tensor.read && name.ends_with(kCausalMask)) ||
         std::ranges::any_of(names.buffers, [&](const std::string& end) {
           return name.ends_with(end);
         });
}

bool MayBeCarried(const TensorNames& names, const std::string& name) {
  return std::ranges::any_of(names.carried, [&](const std::string& glob) {
    return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  });
}

absl::StatusOr<bool> SameValues(const FileTensor& a, const FileTensor& b) {
  if (a.shape() != b.shape()) return false;
  const int64_t elements = Elements(a.shape());
  std::vector<float> left;
  std::vector<float> right;
  for (int64_t offset = 0; offset < elements; offset += io::kPieceElements) {
    left.resize(std::min(io::kPieceElements, elements - offset));
    right.resize(left.size());
    SW_RETURN_IF_ERROR(a.read(offset, left));
    SW_RETURN_IF_ERROR(b.read(offset, right));
    if (left != right) return false;
  }
  return true;
}

// A tied table may be stored under either of its names, or under both. Leaves
// it under the embedding's.
absl::Status Tie(const TensorNames& names, FileTensors& tensors) {
  const std::string& table = names.embedding;
  auto head = tensors.extract(names.head);
  if (head.empty()) return absl::OkStatus();
  const auto [embedding, moved] = tensors.emplace(table, head.mapped());
  if (moved) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const bool same,
                      SameValues(embedding->second, head.mapped()));
  if (same) return absl::OkStatus();
  return Invalid(head.mapped().path, ": tie_word_embeddings is true, but ",
                 names.head, " differs from ", table,
                 "; set model.config.tie_word_embeddings=false to train both");
}

// Fills `values` from equally large tensors that lie end to end.
absl::Status ReadJoined(std::span<const FileTensor> tensors, int64_t offset,
                        std::span<float> values) {
  const int64_t size = Elements(tensors.front().shape());
  while (offset >= size && tensors.size() > 1) {
    tensors = tensors.subspan(1);
    offset -= size;
  }
  while (offset + std::ssize(values) > size && tensors.size() > 1) {
    SW_RETURN_IF_ERROR(
        tensors.front().read(offset, values.first(size - offset)));
    values = values.subspan(size - offset);
    tensors = tensors.subspan(1);
    offset = 0;
  }
  return tensors.front().read(offset, values);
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

absl::StatusOr<SortedTensors> SortTensors(const ModelConfig& config,
                                          const FileTensors& stored) {
  const TensorNames& names = config.family().tensors;
  const bool is_bare =
      !config.is_wrapped() &&
      stored.contains(names.embedding.substr(names.base_prefix.size()));
  std::set<std::string> wanted;
  for (const StoredPart& part : StoredParts(config))
    wanted.insert(part.tensor.name);
  SortedTensors sorted;
  for (const auto& [stored_name, tensor] : stored) {
    const std::optional<std::string> text_name =
        config.is_wrapped() ? UnwrappedName(stored_name) : stored_name;
    if (text_name && IsBuffer(names, tensor)) continue;
    std::string name = text_name.value_or("");
    if (is_bare && name != names.head) name.insert(0, names.base_prefix);
    absl::StrReplaceAll(names.renames, &name);
    if (!text_name || (!wanted.contains(name) && MayBeCarried(names, name))) {
      sorted.carried.push_back(tensor.stored);
      continue;
    }
    SW_RETURN_IF_ERROR(tensor.CheckFloats());
    SW_RETURN_IF_ERROR(wanted.contains(name)
                           ? AddOwn(name, tensor, sorted.own)
                           : AddUnfused(names, name, tensor, sorted.own));
  }
  if (config.is_tied()) SW_RETURN_IF_ERROR(Tie(names, sorted.own));
  return sorted;
}

absl::StatusOr<bool> HoldsOwnHead(const TensorNames& names,
                                  const FileTensors& stored) {
  const FileTensor* embedding = nullptr;
  const FileTensor* head = nullptr;
  for (const auto& [stored_name, tensor] : stored) {
    const std::optional<std::string> name = UnwrappedName(stored_name);
    if (name == names.embedding && tensor.read) embedding = &tensor;
    if (name == names.head && tensor.read) head = &tensor;
  }
  if (embedding == nullptr || head == nullptr) return false;
  SW_ASSIGN_OR_RETURN(const bool same, SameValues(*embedding, *head));
  return !same;
}

std::vector<StoredPart> PartsIn(const ModelConfig& config,
                                const FileTensors& tensors) {
  std::vector<StoredPart> parts;
  for (const StoredPart& part : StoredParts(config)) {
    const std::vector<io::TensorSpec> pieces =
        PiecesOf(config.family().tensors, part.tensor);
    if (pieces.empty() || !tensors.contains(pieces.front().name)) {
      parts.push_back(part);
      continue;
    }
    int64_t offset = part.offset;
    for (const io::TensorSpec& piece : pieces) {
      parts.push_back({piece, part.parameter, offset});
      offset += Elements(piece.shape);
    }
  }
  return parts;
}

io::TensorSource ParameterReader(const std::vector<StoredPart>& parts,
                                 const FileTensors& tensors) {
  const auto parameters = std::make_shared<
      std::map<std::string, std::vector<FileTensor>, std::less<>>>();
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
