// The table of the keys that app/ adds to those of engine/keys.cc.
// engine/schema/key.h says what a row can state.

#include "shardwright/app/config/schema.h"

#include <algorithm>
#include <string>
#include <utility>

#include "shardwright/app/config/adapter_keys.h"
#include "shardwright/app/config/data_values.h"
#include "shardwright/app/config/key_values.h"
#include "shardwright/app/config/objective_keys.h"
#include "shardwright/engine/keys.h"

namespace shardwright::config {
namespace {

using Export = Config::Export;
using Quantize = Config::Quantize;
using TrainOn = Config::TrainOn;

#define SW_CONFIG(path) SW_MEMBER(Config, path)

// A row of any type converts to this, so that a table can be a list of rows.
struct AnyRow {
  template <typename T>
  AnyRow(const Row<Config, T>& row) : key(row.key()) {}  // NOLINT(*-explicit-*)

  BasicKey<Config> key;
};

constexpr std::string_view kNoChats = "the data has no chats";
bool HasNoChats(const Config& c) { return !c.data.has_chats; }

std::vector<AnyRow> InputKeys() {
  return {
      Row("model.from", SW_CONFIG(model.from), PathOrHubName(),
          "A Hugging Face folder, a name on the hub, a checkpoint, or an "
          "adapter. A `config.json` alone gives fresh weights.")
          .DescribesInput()
          .IfChanged(OnChange::kRefuse),
      Row("model.config", SW_CONFIG(model.config), ModelFields(),
          "Fields of a `config.json`. With `model.from`, they override the "
          "folder's.")
          .DescribesInput()
          .IfChanged(OnChange::kRefuse),
      Row("model.freeze", SW_CONFIG(model.freeze), ListOf(Text()),
          "Globs of the parameters that stay as they are.")
          .DescribesInput()
          .IfChanged(OnChange::kRefuse),
      Row("model.add_tokens", SW_CONFIG(model.add_tokens), ListOf(Text()),
          "New special tokens. The embedding and the head grow, with new rows "
          "at the mean of the old.")
          .DescribesInput()
          .IfChanged(OnChange::kRefuse),
      Row("model.quantize", SW_CONFIG(model.quantize),
          Choice<Quantize>(
              {{"none", Quantize::kNone}, {"nf4", Quantize::kNf4}}),
          "`nf4` stores the frozen matrices of linear layers and experts in "
          "[4 bits](precision.md#a-4-bit-base).")
          .IfChanged(OnChange::kRefuse),
      Row("model.adapter", SW_CONFIG(model.adapter), Path(),
          "A PEFT folder, or an adapter's checkpoint. Training goes on with "
          "its weights and settings. Without `model.from`, it names the base.")
          .DescribesInput()
          .IfChanged(OnChange::kRefuse),
      Row("data.train", SW_CONFIG(data.train), DataSources(),
          "A file, a folder, a glob or a list of them. In a mixture each entry "
          "is `{files: GLOB, weight: 0.3}`.")
          .DescribesInput()
          .IfChanged(OnChange::kRefuse),
      Row("data.validation", SW_CONFIG(data.validation), FilesOrFraction(),
          "Files as for `data.train`, or a fraction such as `0.05`, held "
          "out from the end of each of its entries.")
          .DescribesInput()
          .IfChanged(OnChange::kAllow),
      Row("data.columns", SW_CONFIG(data.columns), ColumnNames(),
          "The files' names for our columns, as in `{prompt: question, "
          "completion: answer}`.")
          .IfChanged(OnChange::kAllow)
          .UnusedIf([](const Config& c) { return !c.data.has_rows; },
                    "the data has no rows"),
      Row("data.chat_template", SW_CONFIG(data.chat_template), OrAuto(Path()),
          "The tokenizer's template, or the path of a Jinja file or of a "
          "model's folder. The export gets it too.")
          .RanksMayDiffer()
          .IfChanged(OnChange::kAllow)
          .UnusedIf(HasNoChats, kNoChats),
      Row("data.train_on", SW_CONFIG(data.train_on),
          Choice<TrainOn>({{"assistant", TrainOn::kAssistant},
                           {"last", TrainOn::kLast},
                           {"all", TrainOn::kAll}}),
          "The targets in a chat: each turn of the `assistant`, only the "
          "`last` of those, or `all` tokens.")
          .IfChanged(OnChange::kAllow)
          .UnusedIf(
              [](const Config& c) {
                return c.objective.type == Config::ObjectiveType::kDpo;
              },
              "DPO scores all that follows a pair's prompt")
          .UnusedIf(HasNoChats, kNoChats),
      Row("data.tokenizer", SW_CONFIG(data.tokenizer), OrAuto(BytesOrPath()),
          "The model's `tokenizer.json`, else bytes. Or `bytes`, or a path.")
          .RanksMayDiffer()
          .IfChanged(OnChange::kAllow)
          .UnusedIf(
              [](const Config& c) {
                return !c.data.has_text && (!c.data.tokenizer ||
                                            c.data.tokenizer == Config::kBytes);
              },
              "the data holds tokens, not text"),
      Row("data.append_eos", SW_CONFIG(data.append_eos), OrAuto(Boolean()),
          "Whether the end-of-text token ends a row of text and parts text "
          "files. `auto` is true if the tokenizer has one.")
          .IfChanged(OnChange::kAllow)
          .UnusedIf(
              [](const Config& c) { return !c.data.ends_texts; },
              "the data has no row of plain text, and no text file before "
              "another file"),
      Row("data.sequence_length", SW_CONFIG(data.sequence_length),
          OrAuto(Integer<int64_t>(1)),
          "Tokens per sample. A row may have fewer. `auto` is 256, "
          "or what the longest row needs, up to 8192 and the "
          "model's positions.")
          .IfChanged(OnChange::kRefuse),
      Row("data.shuffle", SW_CONFIG(data.shuffle), Boolean(),
          "The order depends on the seed and the epoch alone."),
  };
}

std::vector<AnyRow> LengthKeys() {
  return {
      Row("epochs", SW_CONFIG(epochs),
          OrNull(RealThat([](double x) { return x > 0; }, "above 0")),
          "In place of `steps`: passes over the data, such as 3 or 0.5. "
          "Either one on the command line replaces the other in the file.")
          .IfChanged(OnChange::kAllow),
      Row("stop_after", SW_CONFIG(stop_after), OrNull(Integer<int64_t>(1)),
          "Save a checkpoint and stop after this step, leaving the "
          "schedule alone.")
          .PerCommand()
          .UnusedIf(
              [](const Config& c) {
                return !c.epochs && c.stop_after > c.engine.steps;
              },
              "steps ends the run first"),
  };
}

// The row of `machine` is here because a profile is a YAML file, which the
// engine cannot read.
std::vector<AnyRow> MachineKeys() {
  return {
      Row("machine", SW_CONFIG(engine.machine), OrAuto(NamedProfile()),
          "The rates to plan for: a profile, or the built-in `a100`, "
          "`h100`, `h200`, `b200`, `l40s`, `rtx4090` or `rtx5090`. "
          "`auto` is a recent x86 core, this machine's card, or with no "
          "card an H100.")
          .RanksMayDiffer()
          .IfChanged(OnChange::kAllow),
  };
}

constexpr std::string_view kNoPrompt = "there is no sample.prompt";
bool HasNoPrompt(const Config& c) { return !c.sample.prompt; }

bool HasNoValidation(const Config& c) {
  return c.data.validation.files.empty() && !c.data.validation.fraction;
}

template <typename T>
absl::Status NeedsValidation(std::string_view name, const T& value,
                             const Config& c) {
  if (!value || !HasNoValidation(c)) return absl::OkStatus();
  return Invalid(name,
                 " needs a validation loss; set data.validation to files, or "
                 "to a fraction such as 0.05");
}

std::vector<AnyRow> OutputKeys() {
  return {
      Row("evaluate.every", SW_CONFIG(evaluate_every), Integer<int64_t>(0),
          "Validate every N steps. Validation always runs before step 1 and "
          "after the last. With `evaluate.patience` or `checkpoint.best`, 0 "
          "means each epoch, and at least 10 times in the run.")
          .IfChanged(OnChange::kAllow)
          .UnusedIf(
              [](const Config& c) {
                return c.evaluate_every > 0 && HasNoValidation(c);
              },
              "there is no data.validation"),
      Row("evaluate.patience", SW_CONFIG(evaluate_patience),
          OrNull(Integer<int64_t>(1)),
          "End the run after this many validations in a row with no lower "
          "loss.")
          .Requires(NeedsValidation)
          .IfChanged(OnChange::kAllow),
      Row("checkpoint.every", SW_CONFIG(checkpoint.every),
          OrAuto(Integer<int64_t>(0)),
          "`auto` saves by time, and at the end. N saves every N steps and "
          "at the end, and 0 only when the run is stopped early.")
          .IfChanged(OnChange::kIgnore),
      Row("checkpoint.minutes", SW_CONFIG(checkpoint.minutes),
          OrAuto(PositiveReal()),
          "The time between saves. `auto` is 10, or more if saving would "
          "take over 2% of the run. A number applies beside any "
          "`checkpoint.every`.")
          .IfChanged(OnChange::kIgnore),
      Row("checkpoint.keep", SW_CONFIG(checkpoint.keep), Integer<int64_t>(1),
          "How many of the newest checkpoints stay.")
          .IfChanged(OnChange::kIgnore),
      Row("checkpoint.best", SW_CONFIG(checkpoint.best), Boolean(),
          "Whether to keep and export the step with the lowest validation "
          "loss.")
          .Requires(NeedsValidation)
          .IfChanged(OnChange::kAllow),
      Row("output.dir", SW_CONFIG(output.dir), Path(),
          "Where the results go. Without it, `runs/<config name>` under "
          "the folder that you run the command in, or `runs/MODEL-DATA` with "
          "no config file.")
          .RanksMayDiffer()
          .PerCommand(),
      Row("output.export", SW_CONFIG(output.export_type),
          OrAuto(Choice<Export>({{"fp32|float32|f32", Export::kF32},
                                 {"bf16|bfloat16", Export::kBF16},
                                 {"fp16|float16|f16|half", Export::kF16},
                                 {"none", Export::kNone}})),
          "`fp32`, `bf16`, `fp16` or `none`. `auto` is the loaded weights' "
          "type if the run computes in it, else fp32. Weights too large "
          "for the type are written as fp32, with a warning.")
          .IfChanged(OnChange::kAllow),
      Row("output.overwrite", SW_CONFIG(output.overwrite), Boolean(),
          "Whether another run's model, checkpoints or finished results "
          "may be replaced.")
          .PerCommand(),
      Row("sample.prompt", SW_CONFIG(sample.prompt), OrNull(Text()),
          "A text for the exported model to continue, at the end of a run "
          "in one process. After training on chats, it is a user's turn.")
          .IfChanged(OnChange::kIgnore)
          .UnusedIf(
              [](const Config& c) {
                return c.sample.prompt && c.output.export_type == Export::kNone;
              },
              "output.export is none"),
      Row("sample.tokens", SW_CONFIG(sample.tokens), Integer<int64_t>(1),
          "The most tokens to add to `sample.prompt`.")
          .IfChanged(OnChange::kIgnore)
          .UnusedIf(HasNoPrompt, kNoPrompt),
      Row("sample.temperature", SW_CONFIG(sample.temperature),
          RealThat([](double x) { return x >= 0; }, "at least 0"),
          "What the scores are divided by. 0 takes the likeliest token.")
          .IfChanged(OnChange::kIgnore)
          .UnusedIf(HasNoPrompt, kNoPrompt),
      Row("trace.steps", SW_CONFIG(trace_steps), ListOf(Integer<int64_t>(1)),
          "The steps to time op by op, such as `[5, 50]`. Each gets a "
          "Perfetto trace and a table in `trace/` of `output.dir`.")
          .IfChanged(OnChange::kIgnore),
  };
}

std::vector<AnyRow> ImportKeys() {
  return {
      Row("deepspeed", SW_CONFIG(deepspeed), ImportedFile(),
          "A DeepSpeed config, to apply to the other keys.")
          .IfChanged(OnChange::kIgnore),
      Row("accelerate", SW_CONFIG(accelerate), ImportedFile(),
          "An accelerate config, to apply to the other keys.")
          .IfChanged(OnChange::kIgnore),
  };
}

#undef SW_CONFIG

// Returns the same key, for the EngineOptions inside a Config.
Key FromEngineKey(const EngineKey& inner) {
  Key key;
  static_cast<KeyTraits&>(key) = inner;
  key.is_for_engine = true;
  key.read = [&inner](const Node& node, Config& c) {
    return inner.read(node, c.engine);
  };
  key.write = [&inner](const Config& c) { return inner.write(c.engine); };
  key.checks.emplace_back(
      [&inner](const Config& c) { return inner.Check(c.engine); });
  for (const auto& unused : inner.unused_cases) {
    key.unused_cases.push_back(
        {[&unused](const Config& c) { return unused.holds(c.engine); },
         unused.reason});
  }
  return key;
}

// The engine knows nothing of `epochs`, which leaves `steps` unknown until the
// data is open. So three of its rows need correcting.
void AccountForEpochs(std::vector<Key>& keys) {
  std::ranges::find(keys, "steps", &Key::name)
      ->unused_cases.push_back(
          {[](const Config& c) { return c.epochs.has_value(); },
           "epochs is set"});
  std::ranges::find(keys, "schedule.decay_steps", &Key::name)
      ->checks.emplace_back([](const Config& c) {
        return c.epochs ? absl::OkStatus() : CheckScheduleFits(c.engine);
      });
  for (auto& unused :
       std::ranges::find(keys, "schedule.type", &Key::name)->unused_cases) {
    unused.holds = [holds = unused.holds](const Config& c) {
      return !c.epochs && holds(c);
    };
  }
}

std::vector<Key> MakeSchema() {
  std::vector<Key> keys;
  for (const EngineKey& key : EngineKeys()) keys.push_back(FromEngineKey(key));
  // An empty `next` puts the group at the end.
  const auto add_before = [&keys](std::string_view next,
                                  const std::vector<AnyRow>& group,
                                  bool is_for_engine) {
    for (const AnyRow& row : group) {
      keys.insert(std::ranges::find(keys, next, &Key::name),
                  Key{row.key, is_for_engine});
    }
  };
  add_before(keys.front().name, InputKeys(), /*is_for_engine=*/false);
  for (const BasicKey<Config>& key : LoraKeys())
    keys.insert(std::ranges::find(keys, "data.train", &Key::name), Key{key});
  add_before("seed", LengthKeys(), /*is_for_engine=*/false);
  for (const BasicKey<Config>& key : ObjectiveKeys())
    keys.insert(std::ranges::find(keys, "data.train", &Key::name), Key{key});
  add_before("throttle.link", MachineKeys(), /*is_for_engine=*/true);
  add_before("", OutputKeys(), /*is_for_engine=*/false);
  add_before("", ImportKeys(), /*is_for_engine=*/true);
  AccountForEpochs(keys);
  return keys;
}

}  // namespace

const std::vector<Key>& Schema() {
  static const auto* const schema = new std::vector<Key>(MakeSchema());
  return *schema;
}

const Key* FindKey(std::string_view name) {
  const auto found = std::ranges::find(Schema(), name, &Key::name);
  return found == Schema().end() ? nullptr : &*found;
}

bool IsTrainerOnly(std::string_view name) {
  const std::string section = absl::StrCat(name, ".");
  bool found = false;
  for (const Key& key : Schema()) {
    if (key.name != name && !key.name.starts_with(section)) continue;
    if (key.is_for_engine) return false;
    found = true;
  }
  return found;
}

bool IsSetDirectly(const Key& key, const Config& config) {
  const auto origin = config.origins.find(key.name);
  return origin != config.origins.end() && !origin->second.imported;
}

bool IsUnusedDefault(const Key& key, const Config& config) {
  return !IsSetDirectly(key, config) && key.WhyUnused(config);
}

}  // namespace shardwright::config
