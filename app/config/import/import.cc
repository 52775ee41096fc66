#include "shardwright/app/config/import/import.h"

#include <array>
#include <initializer_list>
#include <string>
#include <string_view>
#include <system_error>

#include "shardwright/app/config/document.h"
#include "shardwright/app/config/import/hjson.h"
#include "shardwright/app/config/import/rules.h"
#include "shardwright/base/status.h"
#include "shardwright/engine/run_setup.h"

namespace shardwright::config {
namespace {

namespace fs = std::filesystem;

// `named_by` is the place that names the file, for errors.
absl::StatusOr<Node> ReadFile(const std::string& path,
                              const std::string& named_by,
                              decltype(ParseDocument) parse) {
  if (std::error_code error; !fs::is_regular_file(path, error))
    return Invalid(named_by, ": there is no file ", path);
  SW_ASSIGN_OR_RETURN(Node root, ReadDocument(path, path, parse));
  if (root.kind == Node::Kind::kMap) return root;
  return WithKeyName(root, "the file", Mismatch(root, "a map of keys"));
}

// Each tool's file may parse as the other's. `keys` are only in one of `kind`.
absl::Status RefuseOtherKind(const Entry& file,
                             std::initializer_list<std::string_view> keys,
                             std::string_view kind) {
  for (const std::string_view key : keys) {
    if (const Node* node = file[key].node) {
      return Invalid(node->Origin(), ": '", key,
                     "' shows that this is a config of ", kind, "; give it as ",
                     kind, "=FILE");
    }
  }
  return absl::OkStatus();
}

// accelerate takes a relative path from the caller's folder, so that is tried
// second.
std::string FindNamedFile(const Entry& entry, const fs::path& caller,
                          Overlay& overlay) {
  std::string path = overlay.Read(entry, Path()).value_or("");
  if (std::error_code error; !path.empty() && !fs::exists(path, error)) {
    const fs::path other = ResolvePath(caller, entry.node->text);
    if (fs::exists(other, error)) return other;
  }
  return path;
}

// Their switch asks for a whole model, which is always exported, so it gives
// way to any output.export.
void ApplyExport(const Entry& sixteen_bits, Overlay& overlay) {
  constexpr std::string_view kKey = "output.export";
  if (!overlay.IsTrue(sixteen_bits))
    return overlay.Ignore(sixteen_bits, "a whole model is exported either way");
  const auto origin = overlay.config().origins.find(kKey);
  const bool imported =
      origin != overlay.config().origins.end() && origin->second.imported;
  if (!imported &&
      (overlay.IsGiven(kKey) || overlay.config().output.export_type)) {
    return overlay.Ignore(
        sixteen_bits,
        "output.export decides the type, or this program exports nothing");
  }
  overlay.Apply(sixteen_bits, kKey,
                FloatType().write(ChooseComputeType(overlay.options())));
}

}  // namespace

absl::Status Import(const CommandLineKeys& on_command_line,
                    const fs::path& caller, Config& config) {
  if (config.deepspeed.empty() && config.accelerate.empty())
    return absl::OkStatus();
  Overlay overlay(on_command_line, config);
  const auto named_by = [&](const char* key) {
    return absl::StrCat(config.origins[key].place, ": ", key);
  };
  Node accelerate_tree;
  Node deepspeed_tree;
  Entry accelerate;
  Entry deepspeed;
  Entry plugin;  // accelerate's own DeepSpeed keys, if it uses them.
  std::string path = config.deepspeed;
  std::string named_at = path.empty() ? "" : named_by("deepspeed");

  if (!config.accelerate.empty()) {
    SW_ASSIGN_OR_RETURN(
        accelerate_tree,
        ReadFile(config.accelerate, named_by("accelerate"), ParseDocument));
    accelerate = Entry::Root(accelerate_tree);
    SW_RETURN_IF_ERROR(RefuseOtherKind(
        accelerate, {"zero_optimization", "train_batch_size"}, "deepspeed"));
    if (accelerate["distributed_type"].IsOneOf("DEEPSPEED"))
      plugin = accelerate["deepspeed_config"];
    if (const Entry file = plugin["deepspeed_config_file"];
        path.empty() && file.has_value()) {
      path = FindNamedFile(file, caller, overlay);
      named_at = absl::StrCat(file.node->Origin(), ": ", file.name,
                              ", which deepspeed=FILE overrides");
      overlay.MarkApplied(file, "deepspeed", path);
    } else {
      overlay.Ignore(file,
                     path.empty() ? "it is null" : "deepspeed names the file");
    }
  }
  if (!path.empty()) {
    SW_ASSIGN_OR_RETURN(deepspeed_tree, ReadFile(path, named_at, ParseHjson));
    deepspeed = Entry::Root(deepspeed_tree);
    SW_RETURN_IF_ERROR(RefuseOtherKind(
        deepspeed, {"distributed_type", "compute_environment", "num_processes"},
        "accelerate"));
  }

  const Entry zero = deepspeed["zero_optimization"];
  const std::array exports = {zero["stage3_gather_16bit_weights_on_model_save"],
                              zero["gather_16bit_weights_on_model_save"],
                              zero["stage3_gather_fp16_weights_on_model_save"],
                              zero["gather_fp16_weights_on_model_save"],
                              plugin["zero3_save_16bit_model"]};
  BatchTriple batch{deepspeed["train_batch_size"],
                    deepspeed["train_micro_batch_size_per_gpu"],
                    deepspeed["gradient_accumulation_steps"]};
  if (const Entry steps = plugin["gradient_accumulation_steps"];
      steps.has_value() && batch.accumulation.has_value()) {
    const Codec<int64_t> count = Integer<int64_t>(1);
    if (overlay.Read(steps, count) != overlay.Read(batch.accumulation, count)) {
      overlay.Fail(Invalid(steps.node->Origin(), ": ", steps.name,
                           " differs from the one at ",
                           batch.accumulation.node->Origin(), "; remove one"));
    }
    overlay.Ignore(steps, "the DeepSpeed file says the same");
  } else if (steps.has_value()) {
    overlay.Ignore(batch.accumulation, "the accelerate file gives it");
    batch.accumulation = steps;
  } else {
    overlay.Ignore(steps, "it leaves the batch as it is");
  }

  if (accelerate.node != nullptr) ApplyAccelerate(accelerate, overlay);
  if (deepspeed.node != nullptr) ApplyDeepSpeed(deepspeed, overlay);
  ApplyPlugin(plugin, deepspeed.node != nullptr, overlay);
  ApplyBatch(batch, overlay);
  for (const Entry& entry : exports) ApplyExport(entry, overlay);
  for (const Entry& section : {zero, plugin, accelerate})
    overlay.RefuseRest(section, "there is no such key");

  const auto stage = config.origins.find("sharding.stage");
  config.engine.sharding.compare_with_auto =
      stage == config.origins.end() || stage->second.imported;
  return overlay.Finish(std::array{accelerate, deepspeed});
}

}  // namespace shardwright::config
