#include "shardwright/models/hf/adapter.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <system_error>
#include <utility>
#include <variant>

#include "absl/strings/strip.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/io/json.h"
#include "shardwright/io/torch_file.h"
#include "shardwright/models/hf/file_tensor.h"
#include "shardwright/models/hf/weights.h"
#include "shardwright/models/hf/wrapper.h"

namespace shardwright::hf {
namespace {

std::string MatrixName(const nn::Linear& layer, std::string_view matrix) {
  return absl::StrCat(layer.path(), ".", matrix);
}

// The path of the layer whose lora_A has this name.
std::string LayerOf(std::string_view matrix) {
  return std::string(absl::StripSuffix(matrix, absl::StrCat(".", nn::kLoraA)));
}

// PEFT passes over a name in a list that matches nothing.
std::set<const nn::Linear*> TargetedByPeft(nn::Module& model,
                                           const nn::LoraTargets& targets) {
  std::vector<nn::LoraTargets> each = {targets};
  if (const auto* names = std::get_if<std::vector<std::string>>(&targets)) {
    each.clear();
    for (const std::string& name : *names) each.emplace_back(std::vector{name});
  }
  std::set<const nn::Linear*> targeted;
  for (const nn::LoraTargets& one : each) {
    const auto layers = nn::FindLoraTargets(model, one);
    if (layers.ok()) targeted.insert(layers->begin(), layers->end());
  }
  return targeted;
}

// Returns the last parts of the layers' paths if those name no other layer, and
// otherwise the paths.
nn::LoraTargets NameExactly(nn::Module& model,
                            const std::vector<nn::Linear*>& layers) {
  std::vector<std::string> paths;
  std::vector<std::string> ends;
  for (const nn::Linear* layer : layers) {
    const std::string& path = paths.emplace_back(layer->path());
    std::string end = path.substr(path.rfind('.') + 1);
    if (std::ranges::count(ends, end) == 0) ends.push_back(std::move(end));
  }
  const auto named = nn::FindLoraTargets(model, ends);
  return named.ok() && *named == layers ? ends : paths;
}

absl::Status CheckMatrices(const std::vector<io::TensorSpec>& stored,
                           const std::vector<io::TensorSpec>& wanted) {
  std::map<std::string, Shape> shapes;
  for (const io::TensorSpec& tensor : stored)
    shapes[tensor.name] = tensor.shape;
  for (const auto& [name, shape] : wanted) {
    const auto found = shapes.extract(name);
    if (found.empty()) return Invalid("it lacks ", io::Show(name));
    if (found.mapped() != shape) {
      return Invalid(io::Show(name), " has shape ", ToString(found.mapped()),
                     ", and this model at that rank calls for ",
                     ToString(shape));
    }
  }
  if (shapes.empty()) return absl::OkStatus();
  return Invalid(io::Show(shapes.begin()->first),
                 " is of no linear layer that it targets in this model");
}

// One layer's update to its stored weight is scale * left * right.
struct LowRankUpdate {
  absl::Status AddTo(const io::TensorSource& source, int64_t offset,
                     std::span<float> values) const;

  std::string left;   // [rows, rank]
  std::string right;  // [rank, columns]
  bool transposed;    // Both are then stored the other way round.
  int64_t rows;
  int64_t columns;
  int64_t rank;
  float scale;
};

absl::Status LowRankUpdate::AddTo(const io::TensorSource& source,
                                  int64_t offset,
                                  std::span<float> values) const {
  // Sums of a fixed width stay in vector registers.
  constexpr int64_t kWidth = 16;
  // Of a matrix that is stored by rows, only those of these values are read.
  const int64_t first_row = transposed ? 0 : offset / columns;
  const int64_t end_row =
      transposed ? rows : CeilDiv(offset + std::ssize(values), columns);
  std::vector<float> lefts((end_row - first_row) * rank);
  std::vector<float> stored(rank * columns);
  SW_RETURN_IF_ERROR(source(left, first_row * rank, lefts));
  SW_RETURN_IF_ERROR(source(right, 0, stored));
  std::vector<float> rights(stored.size() + kWidth);
  for (int64_t r = 0; r < rank; ++r) {
    for (int64_t c = 0; c < columns; ++c) {
      const int64_t place = (r * columns) + c;
      rights[place] = stored[transposed ? (c * rank) + r : place];
    }
  }
  for (int64_t done = 0; done < std::ssize(values);) {
    const int64_t row = (offset + done) / columns;
    const int64_t column = (offset + done) % columns;
    std::array<float, kWidth> sums = {};
    for (int64_t r = 0; r < rank; ++r) {
      const float factor =
          lefts[transposed ? (r * rows) + row : ((row - first_row) * rank) + r];
      const float* terms = &rights[(r * columns) + column];
      for (int64_t i = 0; i < kWidth; ++i) sums[i] += factor * terms[i];
    }
    const int64_t count =
        std::min({kWidth, columns - column, std::ssize(values) - done});
    for (int64_t i = 0; i < count; ++i) values[done++] += scale * sums[i];
  }
  return absl::OkStatus();
}

absl::Status CheckIsMatrix(const std::string& name, const FileTensor& tensor) {
  if (name.ends_with(".base_layer.weight")) {
    return Invalid(tensor.path, ": tensor ", io::Show(name),
                   " is a weight of the base, which PEFT adds for a head or "
                   "an embedding; save the adapter with "
                   "save_embedding_layers=False");
  }
  if (!name.starts_with(kPeftPrefix) || !nn::IsAdapterParameter(name)) {
    return Invalid(tensor.path, ": tensor ", io::Show(name),
                   " is not a linear layer's lora_A or lora_B, and only "
                   "those are supported; merge the adapter with PEFT's "
                   "merge_and_unload, and use that model");
  }
  return tensor.CheckFloats();
}

// Gives the matrices their parameters' names.
absl::StatusOr<FileTensors> OpenMatrices(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kAdapterWeights;
  const std::filesystem::path pickled = folder / "adapter_model.bin";
  std::error_code error;
  SW_ASSIGN_OR_RETURN(const io::RawTensors raw,
                      !std::filesystem::exists(path, error) &&
                              std::filesystem::exists(pickled, error)
                          ? io::OpenTorchFile(pickled)
                          : io::OpenRawSafetensors(path));
  SW_ASSIGN_OR_RETURN(const FileTensors stored, Dequantize(raw));
  FileTensors matrices;
  for (const auto& [name, tensor] : stored) {
    SW_RETURN_IF_ERROR(CheckIsMatrix(name, tensor));
    matrices.emplace(name.substr(kPeftPrefix.size()), tensor);
  }
  return matrices;
}

// Targets such as q_proj also give adapters to a wrapper's vision tower. Text
// leaves their lora_B at zero, so they change nothing and can be left out.
absl::Status CheckUntrained(const std::string& name, const FileTensor& tensor) {
  if (!name.ends_with(nn::kLoraB)) return absl::OkStatus();
  std::vector<float> values(Elements(tensor.shape()));
  SW_RETURN_IF_ERROR(tensor.read(0, values));
  if (std::ranges::all_of(values, [](float x) { return x == 0; }))
    return absl::OkStatus();
  return Invalid(tensor.path, ": tensor ", io::Show(tensor.stored.name),
                 " adapts a layer outside the text model; merge the adapter "
                 "with PEFT's merge_and_unload, and use that model");
}

// Leaves the matrices of a wrapper's text model, under that model's own names.
absl::Status UnwrapMatrices(FileTensors& matrices, AdapterConfig& config) {
  FileTensors unwrapped;
  std::vector<std::string> layers;
  for (const auto& [name, tensor] : matrices) {
    const std::optional<std::string> own = UnwrappedName(name);
    if (!own) {
      SW_RETURN_IF_ERROR(CheckUntrained(name, tensor));
    } else if (!unwrapped.emplace(*own, tensor).second) {
      return Invalid(tensor.path, ": tensor ", io::Show(*own),
                     " is stored under two names");
    } else if (own->ends_with(nn::kLoraA)) {
      layers.push_back(LayerOf(*own));
    }
  }
  matrices = std::move(unwrapped);
  // A regular expression was written for the wrapper's paths.
  if (std::holds_alternative<std::string>(config.lora.targets))
    config.lora.targets = std::move(layers);
  config.is_wrapped = true;
  return absl::OkStatus();
}

}  // namespace

bool IsAdapterFolder(const std::filesystem::path& folder) {
  std::error_code error;
  return !folder.empty() &&
         std::filesystem::exists(folder / kAdapterConfig, error) &&
         !HasWeights(folder);
}

absl::StatusOr<Adapter> OpenAdapter(const std::filesystem::path& folder) {
  Adapter adapter;
  SW_ASSIGN_OR_RETURN(adapter.config, ReadAdapterConfig(folder));
  SW_ASSIGN_OR_RETURN(FileTensors matrices, OpenMatrices(folder));
  if (std::ranges::any_of(matrices, [](const auto& matrix) {
        return UnwrappedName(matrix.first).value_or(matrix.first) !=
               matrix.first;
      })) {
    SW_RETURN_IF_ERROR(UnwrapMatrices(matrices, adapter.config));
  }
  for (const auto& [name, tensor] : matrices)
    adapter.tensors.push_back({name, tensor.shape()});
  adapter.weights =
      [folder,
       tensors = std::make_shared<const FileTensors>(std::move(matrices))](
          std::string_view name, int64_t offset, std::span<float> values) {
        const auto found = tensors->find(name);
        if (found == tensors->end())
          return Invalid(folder.native(), " has no '", name, "'");
        return found->second.read(offset, values);
      };
  return adapter;
}

absl::Status FitAdapter(const ModelConfig& model, Adapter& adapter) {
  const std::unique_ptr<nn::LanguageModel> network = model.Build(1);
  nn::LoraOptions lora = adapter.config.lora;
  std::set<std::string_view> stored;
  for (const io::TensorSpec& tensor : adapter.tensors)
    stored.insert(tensor.name);
  std::vector<std::string> paths;
  for (const nn::Linear* layer : TargetedByPeft(*network, lora.targets)) {
    if (!adapter.config.is_narrowed ||
        stored.contains(MatrixName(*layer, nn::kLoraA))) {
      paths.push_back(layer->path());
    }
  }
  if (paths.empty())
    return Invalid("its target_modules match no linear layer of this model");
  lora.targets = std::move(paths);
  SW_RETURN_IF_ERROR(nn::AddLora(*network, lora, kNoCallSite));
  SW_ASSIGN_OR_RETURN(Adapter wanted, DescribeAdapter(*network, lora));
  SW_RETURN_IF_ERROR(CheckMatrices(adapter.tensors, wanted.tensors));
  wanted.config.base = std::move(adapter.config.base);
  adapter.config = std::move(wanted.config);
  adapter.tensors = std::move(wanted.tensors);
  return absl::OkStatus();
}

absl::StatusOr<Adapter> DescribeAdapter(nn::Module& model,
                                        const nn::LoraOptions& lora) {
  SW_ASSIGN_OR_RETURN(const std::vector<nn::Linear*> layers,
                      nn::FindLoraTargets(model, lora.targets));
  Adapter adapter{
      .config = {.lora = lora, .fan_in_fan_out = layers.front()->transposed()}};
  adapter.config.lora.targets = NameExactly(model, layers);
  for (const nn::Parameter* parameter : model.parameters()) {
    if (nn::IsAdapterParameter(parameter->name()))
      adapter.tensors.push_back({parameter->name(), parameter->shape()});
  }
  return adapter;
}

Adapter InsideWrapper(Adapter adapter) {
  std::vector<std::string> layers;
  for (const io::TensorSpec& tensor : adapter.tensors) {
    if (tensor.name.ends_with(nn::kLoraA))
      layers.push_back(LayerOf(tensor.name));
  }
  adapter.config.lora.targets = std::move(layers);
  adapter.config.is_wrapped = true;
  return adapter;
}

io::TensorSource MergeAdapter(const ModelConfig& model, io::TensorSource base,
                              const Adapter& adapter) {
  const std::unique_ptr<nn::LanguageModel> network = model.Build(1);
  const nn::LoraOptions& lora = adapter.config.lora;
  std::map<std::string, LowRankUpdate, std::less<>> updates;
  for (const nn::Linear* layer : TargetedByPeft(*network, lora.targets)) {
    const bool transposed = layer->transposed();
    const nn::Parameter& weight = layer->weight();
    updates[weight.name()] = {
        .left = MatrixName(*layer, transposed ? nn::kLoraA : nn::kLoraB),
        .right = MatrixName(*layer, transposed ? nn::kLoraB : nn::kLoraA),
        .transposed = transposed,
        .rows = weight.shape()[0],
        .columns = weight.shape()[1],
        .rank = lora.rank,
        .scale = static_cast<float>(lora.scale())};
  }
  return [updates = std::move(updates), base = std::move(base),
          matrices = adapter.weights](std::string_view name, int64_t offset,
                                      std::span<float> values) {
    SW_RETURN_IF_ERROR(base(name, offset, values));
    const auto update = updates.find(name);
    return update == updates.end()
               ? absl::OkStatus()
               : update->second.AddTo(matrices, offset, values);
  };
}

}  // namespace shardwright::hf
