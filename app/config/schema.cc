#include "shardwright/app/config/schema.h"

#include <algorithm>
#include <utility>

#include "shardwright/app/config/key_values.h"
#include "shardwright/base/status.h"
#include "shardwright/nn/custom_optimizer.h"

namespace shardwright::config {
namespace {

using nn::ScheduleType;
using nn::WarmupType;
using Export = Config::Export;
using Recompute = EngineOptions::Recompute;

// Reaches a member of a Config, const or not.
#define SW_FIELD(member) ([](auto& config) -> auto& { return config.member; })

template <typename T, typename Field>
Key Setting(std::string_view name, Field field, const Codec<T>& codec,
            std::string_view help) {
  return {name, help,
          [=](const Node& node, Config& config) -> absl::Status {
            SW_ASSIGN_OR_RETURN(field(config), codec.read(node));
            return absl::OkStatus();
          },
          [=](const Config& config) { return codec.write(field(config)); }};
}

Key ForSection(Key key) {
  key.stands_for_section = true;
  return key;
}

// The file's settings become those of the other keys, so it is never written.
template <typename Field>
Key Import(std::string_view name, Field field, std::string_view help) {
  Key key = Setting(name, field, Path(), help);
  key.write = [](const Config& /*config*/) { return "null"; };
  return key;
}

// A built-in rule, or one that the program has registered.
Key OptimizerKey(std::string_view name, std::string_view help) {
  const auto read = [](const Node& node, Config& config) -> absl::Status {
    std::vector<std::string> names(nn::kOptimizerNames.begin(),
                                   nn::kOptimizerNames.end());
    std::ranges::copy(nn::RegisteredOptimizers(), std::back_inserter(names));
    const std::optional<size_t> index = MatchSpelling(node, names);
    if (!index) return Mismatch(node, ListSpellings(names));
    nn::OptimizerOptions& options = config.engine.optimizer;
    options.custom = nn::FindOptimizer(names[*index]);
    options.type = options.custom ? nn::OptimizerOptions().type
                                  : static_cast<nn::OptimizerType>(*index);
    return absl::OkStatus();
  };
  return {name, help, read, [](const Config& config) {
            return std::string(config.engine.optimizer.name());
          }};
}

// CheckOptions has the ranges of the engine's keys.
std::vector<Key> MakeSchema() {
  return {
      Setting(
          "model.from", SW_FIELD(model.from), Path(),
          "A Hugging Face folder. A `config.json` alone gives fresh weights."),
      Setting("model.config", SW_FIELD(model.config), ModelFields(),
              "Fields of a `config.json`. With `model.from`, they override the "
              "folder's."),
      Setting("model.freeze", SW_FIELD(model.freeze), ListOf(Text()),
              "Globs of the parameters that stay as they are."),

      Setting("data.train", SW_FIELD(data.train), ListOf(Path()),
              "A file, a glob or a list of them: text and llm.c `.bin` tokens, "
              "or JSONL."),
      Setting("data.validation", SW_FIELD(data.validation), FilesOrFraction(),
              "Files as for `data.train`, or a fraction such as `0.05`, held "
              "out from its end."),
      Setting(
          "data.tokenizer", SW_FIELD(data.tokenizer), OrAuto(BytesOrPath()),
          "The model's `tokenizer.json`, else bytes. Or `bytes`, or a path."),
      Setting("data.append_eos", SW_FIELD(data.append_eos), OrAuto(Boolean()),
              "Whether the end-of-text token ends JSONL text and parts text "
              "files. `auto` is true if the tokenizer has one."),
      Setting(
          "data.sequence_length", SW_FIELD(data.sequence_length),
          OrAuto(Integer<int64_t>(1)),
          "Tokens per sample. A JSONL sample may have fewer. `auto` is 256, "
          "or what the longest JSONL sample needs, up to 8192 and the "
          "model's positions."),
      Setting("data.shuffle", SW_FIELD(data.shuffle), Boolean(),
              "The order depends on the seed and the epoch alone."),

      Setting("batch.global", SW_FIELD(engine.batch.global), Integer<int64_t>(),
              "Samples per optimizer step, over all ranks. An epoch's last "
              "step takes what is left."),
      Setting("batch.micro", SW_FIELD(engine.batch.micro),
              OrAuto(Integer<int64_t>()),
              "Samples, or rows of packed samples, per rank and micro-step. It "
              "need not divide `batch.global`, and is at most a rank's share "
              "of it."),
      Setting("steps", SW_FIELD(engine.steps), Integer<int64_t>(),
              "Optimizer steps, and the length of the schedule."),
      Setting("epochs", SW_FIELD(epochs),
              OrNull(RealThat([](double x) { return x > 0; }, "above 0")),
              "In place of `steps`: passes over the data, such as 3 or 0.5. "
              "Either one on the command line replaces the other in the file."),
      Setting("stop_after", SW_FIELD(stop_after), OrNull(Integer<int64_t>(1)),
              "Save a checkpoint and stop after this step, leaving the "
              "schedule alone."),
      Setting("seed", SW_FIELD(engine.seed), Integer<uint64_t>(),
              "For fresh weights, dropout and shuffling."),

      OptimizerKey("optimizer.type",
                   "`adamw`, `adam`, `sgd`, `lion`, `adagrad`, or one that "
                   "your program registered."),
      Setting("optimizer.lr", SW_FIELD(engine.optimizer.lr), Real(),
              "The peak rate."),
      Setting("optimizer.betas", SW_FIELD(engine.optimizer.betas), Betas(),
              "For `adamw`, `adam` and `lion`."),
      Setting("optimizer.eps", SW_FIELD(engine.optimizer.eps), Real(),
              "For `adamw`, `adam` and `adagrad`."),
      Setting("optimizer.momentum", SW_FIELD(engine.optimizer.momentum), Real(),
              "For `sgd`."),
      Setting("optimizer.weight_decay", SW_FIELD(engine.optimizer.weight_decay),
              Real(),
              "Decoupled for `adamw` and `lion`, and added to the gradient for "
              "the others."),
      Setting("optimizer.decay_vectors",
              SW_FIELD(engine.optimizer.decay_vectors), Boolean(),
              "Whether biases and norm weights decay too."),
      Setting("optimizer.clip_norm", SW_FIELD(engine.optimizer.clip_norm),
              Real(),
              "The largest global gradient norm. 0 turns clipping off."),

      Setting(
          "schedule.type", SW_FIELD(engine.schedule.type),
          Choice<ScheduleType>(
              {{"constant", ScheduleType::kConstant},
               {"linear", ScheduleType::kLinear},
               {"cosine", ScheduleType::kCosine},
               {"warmup_lr|WarmupLR", ScheduleType::kWarmupLr},
               {"warmup_decay_lr|WarmupDecayLR", ScheduleType::kWarmupDecayLr},
               {"warmup_cosine_lr|WarmupCosineLR",
                ScheduleType::kWarmupCosineLr}}),
          "`constant`; `linear` or `cosine`, which reach `min_lr` at the last "
          "step; or DeepSpeed's `warmup_lr`, `warmup_decay_lr` and "
          "`warmup_cosine_lr`."),
      Setting("schedule.warmup_steps", SW_FIELD(engine.schedule.warmup_steps),
              Integer<int64_t>(),
              "Update n of the warm-up has the rate `lr * n / warmup_steps`."),
      Setting("schedule.min_lr", SW_FIELD(engine.schedule.min_lr), Real(),
              "The rate that a decay reaches just after its last step."),
      Setting("schedule.total_steps", SW_FIELD(engine.schedule.total_steps),
              OrAuto(Integer<int64_t>()),
              "The step at which a decay ends, if not the last."),
      Setting("schedule.warmup_type", SW_FIELD(engine.schedule.warmup_type),
              Choice<WarmupType>(
                  {{"log", WarmupType::kLog}, {"linear", WarmupType::kLinear}}),
              "For DeepSpeed's schedulers: a `log` or a `linear` warm-up."),
      Setting(
          "schedule.warmup_min_lr", SW_FIELD(engine.schedule.warmup_min_lr),
          Real(),
          "For DeepSpeed's schedulers: the rate that the warm-up starts from."),

      Setting("precision.compute", SW_FIELD(engine.precision.compute),
              OrAuto(FloatType()),
              "`fp32`, `bf16` or `fp16`; `auto` is bf16 on CUDA and fp32 on "
              "the CPU. Master weights and optimizer state are fp32."),
      Setting("precision.reduce", SW_FIELD(engine.precision.reduce),
              FloatType(), "The type that gradients travel in between ranks."),
      ForSection(Setting("precision.loss_scale.fixed",
                         SW_FIELD(engine.precision.loss_scale.fixed),
                         FixedScale(),
                         "For fp16: keeps the scale at this number. "
                         "`precision.loss_scale: 128` says the same.")),
      Setting("precision.loss_scale.initial",
              SW_FIELD(engine.precision.loss_scale.initial), Real(),
              "The first value of a dynamic scale."),
      Setting("precision.loss_scale.window",
              SW_FIELD(engine.precision.loss_scale.window), Integer<int64_t>(),
              "The steps without an overflow after which the scale doubles."),
      Setting("precision.loss_scale.hysteresis",
              SW_FIELD(engine.precision.loss_scale.hysteresis), Integer<int>(),
              "The overflows that it takes to halve the scale."),
      Setting("precision.loss_scale.consecutive_hysteresis",
              SW_FIELD(engine.precision.loss_scale.consecutive_hysteresis),
              Boolean(), "Whether only overflows in a row count."),
      Setting("precision.loss_scale.min",
              SW_FIELD(engine.precision.loss_scale.min), Real(),
              "The least scale. An overflow there ends the run."),

      Setting("device", SW_FIELD(engine.device), OrAuto(DeviceName()),
              "`cpu` or `cuda`; `auto` is the device of a named `machine`, or "
              "else a GPU if there is one."),
      Setting("ranks", SW_FIELD(engine.ranks), OrAuto(Integer<int>()),
              "One per GPU, or 1 on the CPU, all in one process. Under a "
              "launcher, one per process."),
      Setting("threads", SW_FIELD(engine.threads), OrAuto(Integer<int>()),
              "Compute threads per CPU rank; `auto` is cores / ranks."),
      Setting("timeout", SW_FIELD(engine.timeout), Real(),
              "Seconds that a rank waits for the others."),

      Setting(
          "memory.device", SW_FIELD(engine.memory.device), OrAuto(Size()),
          "The budget per rank: bytes, or a size such as `512MiB` or `80GB`. "
          "`auto` is what the machine, or the named `machine`, has."),
      Setting("memory.host", SW_FIELD(engine.memory.host), OrAuto(Size()),
              "The budget per rank in the host's memory. `auto` is a rank's "
              "share of what the machine has."),
      Setting("memory.disk.path", SW_FIELD(engine.memory.disk.path), Path(),
              "A folder on a fast local disk, for offloaded state. It must "
              "exist, except to `plan` for a named `machine`. Without it "
              "nothing goes to disk."),
      Setting("memory.disk.size", SW_FIELD(engine.memory.disk.size),
              OrAuto(Size()),
              "The budget per rank in that folder. `auto` is a rank's share of "
              "the file system. What the plan needs must also be free."),

      Setting("sharding.stage", SW_FIELD(engine.sharding.stage),
              OrAuto(Integer<int>()),
              "`auto` chooses for each tensor. 0 to 3 pin the layout of that "
              "ZeRO stage."),
      Setting("sharding.gather_bucket", SW_FIELD(engine.sharding.gather_bucket),
              OrAuto(Size()),
              "The size up to which weights share a gather; 0 gives each its "
              "own. `auto` follows from the link's latency."),
      Setting("sharding.reduce_bucket", SW_FIELD(engine.sharding.reduce_bucket),
              OrAuto(Size()), "The same for gradients and their reductions."),

      Setting("recompute", SW_FIELD(engine.recompute),
              OrAuto(Choice<Recompute>({{"none|false", Recompute::kNone},
                                        {"full|true", Recompute::kFull}})),
              "`auto` recomputes as much as the budget needs. `none` keeps "
              "every activation, and `full` recomputes every block."),
      Setting("offload.optimizer", SW_FIELD(engine.offload.optimizer),
              StateTier(),
              "Where optimizer state lives: `none` (on the device), `host` or "
              "`disk`. `auto` moves only what the budget forces, and a tier "
              "moves all of it."),
      Setting("offload.gradients", SW_FIELD(engine.offload.gradients),
              StateTier(),
              "Where gradients wait between micro-steps: `none`, `host` or "
              "`disk`. With `auto`, they stay if `offload.optimizer` is "
              "`none`, and on the CPU they follow it to disk."),
      Setting("offload.parameters", SW_FIELD(engine.offload.parameters),
              StateTier(),
              "Where the weights that the model reads live: `none`, `host` or "
              "`disk`."),
      Setting("offload.activations", SW_FIELD(engine.offload.activations),
              OrAuto(Choice<Tier>(
                  {{kNoOffload, Tier::kDevice}, {kHost, Tier::kHost}})),
              "`none` or `host`, for the activations that wait for the "
              "backward pass."),
      Setting("offload.update", SW_FIELD(engine.offload.update),
              OrAuto(Choice<Tier>(
                  {{"device|gpu|cuda", Tier::kDevice}, {kHost, Tier::kHost}})),
              "Where offloaded optimizer state is updated: `device` or `host`. "
              "`auto` takes the faster."),

      Setting("compile.pipeline", SW_FIELD(engine.compile.pipeline), Word(),
              "`default`, the baselines `eager` and `deepcompile`, or one that "
              "your program registered."),
      Setting("compile.disable", SW_FIELD(engine.compile.disable),
              ListOf(Word()), "Names of passes to leave out."),
      Setting("compile.dump", SW_FIELD(engine.compile.dump), Path(),
              "A folder for the IR after each pass."),
      Setting("compile.serial", SW_FIELD(engine.compile.serial), Boolean(),
              "For debugging: run one instruction at a time."),
      Setting("compile.poison", SW_FIELD(engine.compile.poison), Boolean(),
              "For debugging: fill released memory with NaN."),
      Setting("compile.cuda_graphs", SW_FIELD(engine.compile.cuda_graphs),
              Boolean(), "Whether a GPU replays its kernels as CUDA graphs."),

      Setting("machine", SW_FIELD(engine.machine), OrAuto(NamedProfile()),
              "The rates to plan for: a profile, or the built-in `a100`, "
              "`h100`, `h200`, `b200`, `l40s`, `rtx4090` or `rtx5090`. "
              "`auto` is a recent x86 core, this machine's card, or with no "
              "card an H100."),
      Setting("throttle.link", SW_FIELD(engine.throttle.link), OrNull(Rate()),
              "A rate such as `200MB/s`. Each collective of CPU ranks then "
              "takes its whole size over this rate, one at a time, and the "
              "planner knows it."),
      Setting("throttle.host", SW_FIELD(engine.throttle.host), OrNull(Rate()),
              "The most that each rank copies between device and host, as a "
              "rate for each direction. The planner knows it."),
      Setting("throttle.disk", SW_FIELD(engine.throttle.disk), OrNull(Rate()),
              "The same for the disk."),

      Setting("evaluate.every", SW_FIELD(evaluate_every), Integer<int64_t>(0),
              "Validate every N steps. Validation always runs after the last "
              "step."),
      Setting("checkpoint.every", SW_FIELD(checkpoint.every),
              OrAuto(Integer<int64_t>(0)),
              "`auto` saves by time, and at the end. N saves every N steps and "
              "at the end, and 0 only when the run is stopped early."),
      Setting("checkpoint.minutes", SW_FIELD(checkpoint.minutes),
              OrAuto(PositiveReal()),
              "The time between saves. `auto` is 10, or more if saving would "
              "take over 2% of the run. A number applies beside any "
              "`checkpoint.every`."),
      Setting("checkpoint.keep", SW_FIELD(checkpoint.keep), Integer<int64_t>(1),
              "How many of the newest checkpoints stay."),

      Setting("output.dir", SW_FIELD(output.dir), Path(),
              "Where the results go. Without it, `runs/<config name>` under "
              "the folder that you run the command in."),
      Setting("output.export", SW_FIELD(output.export_type),
              OrAuto(Choice<Export>({{"fp32|float32|f32", Export::kF32},
                                     {"bf16|bfloat16", Export::kBF16},
                                     {"fp16|float16|f16|half", Export::kF16},
                                     {"none", Export::kNone}})),
              "`fp32`, `bf16`, `fp16` or `none`. `auto` is the loaded weights' "
              "type if the run computes in it, else fp32. Weights too large "
              "for the type are written as fp32, with a warning."),
      Setting("output.overwrite", SW_FIELD(output.overwrite), Boolean(),
              "Whether another run's model, checkpoints or finished results "
              "may be replaced."),

      Setting("sample.prompt", SW_FIELD(sample.prompt), OrNull(Text()),
              "A text for the exported model to continue, at the end of a run "
              "in one process."),
      Setting("sample.tokens", SW_FIELD(sample.tokens), Integer<int64_t>(1),
              "The most tokens to add to `sample.prompt`."),
      Setting("sample.temperature", SW_FIELD(sample.temperature),
              RealThat([](double x) { return x >= 0; }, "at least 0"),
              "What the scores are divided by. 0 takes the likeliest token."),

      Setting("trace.steps", SW_FIELD(trace_steps), ListOf(Integer<int64_t>(1)),
              "The steps to time op by op, such as `[5, 50]`. Each gets a "
              "Perfetto trace and a table in `trace/` of `output.dir`."),

      Import("deepspeed", SW_FIELD(deepspeed),
             "A DeepSpeed config, to apply to the other keys."),
      Import("accelerate", SW_FIELD(accelerate),
             "An accelerate config, to apply to the other keys."),
  };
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

bool IsForEngine(std::string_view name) {
  const std::string_view section = name.substr(0, name.find('.'));
  return section != "model" && section != "data" && section != "evaluate" &&
         section != "output" && section != "checkpoint" &&
         section != "sample" && section != "trace" && section != "epochs" &&
         section != "stop_after";
}

}  // namespace shardwright::config
