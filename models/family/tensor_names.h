#ifndef SHARDWRIGHT_MODELS_FAMILY_TENSOR_NAMES_H_
#define SHARDWRIGHT_MODELS_FAMILY_TENSOR_NAMES_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace shardwright {

// A parameter [count, ...] that the files hold as `count` tensors. Both members
// are the ends of names, and "{}" stands for the index.
struct StackedParameter {
  std::string parameter;  // ".experts.up_proj.weight"
  std::string stored;     // ".experts.{}.up_proj.weight"
};

// A tensor [count, parts * rows, columns] that some files hold in place of
// `count` tensors [rows, columns] for each part. The names are as above. A
// parameter that has the fused name loads from either form.
struct FusedTensor {
  std::string fused;               // ".experts.gate_up_proj"
  std::vector<std::string> parts;  // In the order in which they are joined.
};

// A multimodal model whose `text_config` describes a model of the family. The
// family reads those fields as it reads a config of its own, and keeps its own
// names for the parameters. The wrapper's other tensors are carried.
struct Wrapper {
  std::string model_type;    // "gemma3"
  std::string architecture;  // "Gemma3ForConditionalGeneration"
  // The default of the wrapper's own tie_word_embeddings.
  bool tied = false;
};

// How the tensors in a family's files map to its parameters. By default each
// parameter is one tensor of the same name, and the files hold nothing else.
struct TensorNames {
  // This applies to loading and to the export.
  std::vector<StackedParameter> stacked;

  // These are other forms that loading accepts.

  // If the family reads tie_word_embeddings as true, the parameter `embedding`
  // may be stored under the name `head` instead, or under both.
  std::string embedding;
  std::string head;
  // Files that hold the model without its head leave this out of their names.
  // They are known by the name that `embedding` has in them.
  std::string base_prefix;
  // The ends of the names of tensors that are no parameters, and are skipped.
  std::vector<std::string> buffers;
  // Text in a stored name, and what replaces it.
  std::vector<std::pair<std::string, std::string>> renames;
  std::vector<FusedTensor> fused;

  // The rest apply to loading and to the export.

  // NOLINTBEGIN(readability-redundant-member-init)
  // Globs of whole names, such as "mtp.*". A stored tensor that matches one and
  // is no parameter of the model goes into the export unchanged.
  std::vector<std::string> carried = {};
  std::optional<Wrapper> wrapper = {};
  // NOLINTEND(readability-redundant-member-init)
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_FAMILY_TENSOR_NAMES_H_
