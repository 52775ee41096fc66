#include "shardwright/train/config/schema.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <system_error>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/train/config/profile.h"
#include "shardwright/train/config/values.h"

namespace shardwright::config {
namespace {

using nn::OptimizerType;
using nn::ScheduleType;
using nn::WarmupType;
using Export = Config::Export;
using Recompute = EngineOptions::Recompute;

constexpr const char* kNoOffload = "none|false|no|off";
constexpr const char* kHost = "host|cpu";

// Reaches a member of a Config, const or not.
#define SW_FIELD(member) ([](auto& config) -> auto& { return config.member; })

template <typename T, typename Field>
Key Setting(std::string_view name, Field field, const Codec<T>& codec) {
  return {name,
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
Key Import(std::string_view name, Field field) {
  Key key = Setting(name, field, Path());
  key.write = [](const Config& /*config*/) { return "null"; };
  return key;
}

// The fields of a config.json. train/hf checks their names and values.
Codec<std::vector<hf::ConfigField>> ModelFields() {
  using Fields = std::vector<hf::ConfigField>;
  return {[](const Node& node) -> absl::StatusOr<Fields> {
            Fields fields;
            if (IsNothing(node)) return fields;
            if (node.kind != Node::Kind::kMap) {
              return Mismatch(node,
                              "a map of config.json fields; the path of a "
                              "file goes in model.from");
            }
            for (const Node& field : node.children) {
              const absl::StatusOr<std::string> json = ToJson(field);
              if (!json.ok()) {
                return Invalid("has '", field.key, "' (", field.Origin(),
                               "), which ", json.status().message());
              }
              fields.push_back({field.key, *json, field.Origin()});
            }
            return fields;
          },
          [](const Fields& fields) {
            std::string text;
            for (const hf::ConfigField& field : fields) {
              absl::StrAppend(&text, text.empty() ? "" : ",", "\n    ",
                              Quote(field.name), ": ", field.json);
            }
            return absl::StrCat("{", text, "}");
          }};
}

Codec<Config::Validation> FilesOrFraction() {
  return {[](const Node& node) -> absl::StatusOr<Config::Validation> {
            Config::Validation validation;
            if (!LooksNumeric(node)) {
              SW_ASSIGN_OR_RETURN(validation.files, ListOf(Path()).read(node));
              return validation;
            }
            SW_ASSIGN_OR_RETURN(const double fraction, Real().read(node));
            if (fraction < 0 || fraction >= 1) {
              return Mismatch(node, "files, or a fraction below 1 like 0.05");
            }
            if (fraction > 0) validation.fraction = fraction;
            return validation;
          },
          [](const Config::Validation& validation) {
            return validation.fraction ? Real().write(*validation.fraction)
                                       : ListOf(Path()).write(validation.files);
          }};
}

Codec<std::string> BytesOrPath() {
  return {[](const Node& node) -> absl::StatusOr<std::string> {
            if (Is(node, Config::kBytes)) return std::string(Config::kBytes);
            return Path().read(node);
          },
          [](const std::string& value) {
            return value == Config::kBytes ? value : Path().write(value);
          }};
}

// As it was typed, in any case and with any spaces.
Codec<std::string> Text() {
  return {[](const Node& node) -> absl::StatusOr<std::string> {
            if (node.kind == Node::Kind::kScalar) return node.text;
            return Mismatch(node, "text; put it in quotes");
          },
          Quote};
}

Codec<double> RealThat(bool (*holds)(double), std::string_view expected) {
  return {[=](const Node& node) -> absl::StatusOr<double> {
            SW_ASSIGN_OR_RETURN(const double value, Real().read(node));
            if (!holds(value)) return Mismatch(node, expected);
            return value;
          },
          Real().write};
}

Codec<std::array<double, 2>> Betas() {
  using Pair = std::array<double, 2>;
  return {[](const Node& node) -> absl::StatusOr<Pair> {
            if (node.kind != Node::Kind::kList || node.children.size() != 2) {
              return Mismatch(node,
                              "two numbers with decimal points, such as "
                              "[0.9, 0.95]");
            }
            SW_ASSIGN_OR_RETURN(const auto betas, ListOf(Real()).read(node));
            return Pair{betas[0], betas[1]};
          },
          [](const Pair& betas) {
            return ListOf(Real()).write({betas[0], betas[1]});
          }};
}

Codec<MachineProfile> NamedProfile() {
  return {
      [](const Node& node) -> absl::StatusOr<MachineProfile> {
        if (Is(node, H100Profile().name)) return H100Profile();
        const std::string path = Path().read(node).value_or("");
        if (std::error_code error; !std::filesystem::exists(path, error)) {
          return Mismatch(
              node, absl::StrCat(
                        "auto, h100 or a profile from `shardwright calibrate`",
                        path.empty() ? "" : "; there is no ", path));
        }
        absl::StatusOr<MachineProfile> profile = LoadProfile(path);
        if (profile.ok()) return profile;
        return Invalid("names a faulty profile: ", profile.status().message());
      },
      [](const MachineProfile& profile) { return Quote(profile.name); }};
}

Codec<std::optional<Tier>> StateTier() {
  return OrAuto(Choice<Tier>({{kNoOffload, Tier::kDevice},
                              {kHost, Tier::kHost},
                              {"disk|nvme|ssd", Tier::kDisk}}));
}

// As in DeepSpeed, 0 asks for a dynamic one.
Codec<std::optional<double>> FixedScale() {
  return {[](const Node& node) -> absl::StatusOr<std::optional<double>> {
            if (MatchSpelling(node, {"auto|dynamic"})) return std::nullopt;
            SW_ASSIGN_OR_RETURN(const auto scale, OrNull(Real()).read(node));
            return scale == 0 ? std::nullopt : scale;
          },
          OrNull(Real()).write};
}

// CheckOptions has the ranges of the engine's keys.
std::vector<Key> MakeSchema() {
  return {
      Setting("model.from", SW_FIELD(model.from), Path()),
      Setting("model.config", SW_FIELD(model.config), ModelFields()),
      Setting("model.freeze", SW_FIELD(model.freeze), ListOf(Text())),

      Setting("data.train", SW_FIELD(data.train), ListOf(Path())),
      Setting("data.validation", SW_FIELD(data.validation), FilesOrFraction()),
      Setting("data.tokenizer", SW_FIELD(data.tokenizer),
              OrAuto(BytesOrPath())),
      Setting("data.append_eos", SW_FIELD(data.append_eos), OrAuto(Boolean())),
      Setting("data.sequence_length", SW_FIELD(data.sequence_length),
              Integer<int64_t>(1)),
      Setting("data.shuffle", SW_FIELD(data.shuffle), Boolean()),

      Setting("batch.global", SW_FIELD(engine.batch.global),
              Integer<int64_t>()),
      Setting("batch.micro", SW_FIELD(engine.batch.micro),
              OrAuto(Integer<int64_t>())),
      Setting("steps", SW_FIELD(engine.steps), Integer<int64_t>()),
      Setting("epochs", SW_FIELD(epochs),
              OrNull(RealThat([](double x) { return x > 0; }, "above 0"))),
      Setting("stop_after", SW_FIELD(stop_after), OrNull(Integer<int64_t>(1))),
      Setting("seed", SW_FIELD(engine.seed), Integer<uint64_t>()),

      Setting("optimizer.type", SW_FIELD(engine.optimizer.type),
              Choice<OptimizerType>({{"adamw", OptimizerType::kAdamW},
                                     {"adam", OptimizerType::kAdam},
                                     {"sgd", OptimizerType::kSgd},
                                     {"lion", OptimizerType::kLion},
                                     {"adagrad", OptimizerType::kAdagrad}})),
      Setting("optimizer.lr", SW_FIELD(engine.optimizer.lr), Real()),
      Setting("optimizer.betas", SW_FIELD(engine.optimizer.betas), Betas()),
      Setting("optimizer.eps", SW_FIELD(engine.optimizer.eps), Real()),
      Setting("optimizer.momentum", SW_FIELD(engine.optimizer.momentum),
              Real()),
      Setting("optimizer.weight_decay", SW_FIELD(engine.optimizer.weight_decay),
              Real()),
      Setting("optimizer.decay_vectors",
              SW_FIELD(engine.optimizer.decay_vectors), Boolean()),
      Setting("optimizer.clip_norm", SW_FIELD(engine.optimizer.clip_norm),
              Real()),

      Setting(
          "schedule.type", SW_FIELD(engine.schedule.type),
          Choice<ScheduleType>(
              {{"constant", ScheduleType::kConstant},
               {"linear", ScheduleType::kLinear},
               {"cosine", ScheduleType::kCosine},
               {"warmup_lr|WarmupLR", ScheduleType::kWarmupLr},
               {"warmup_decay_lr|WarmupDecayLR", ScheduleType::kWarmupDecayLr},
               {"warmup_cosine_lr|WarmupCosineLR",
                ScheduleType::kWarmupCosineLr}})),
      Setting("schedule.warmup_steps", SW_FIELD(engine.schedule.warmup_steps),
              Integer<int64_t>()),
      Setting("schedule.min_lr", SW_FIELD(engine.schedule.min_lr), Real()),
      Setting("schedule.total_steps", SW_FIELD(engine.schedule.total_steps),
              OrAuto(Integer<int64_t>())),
      Setting("schedule.warmup_type", SW_FIELD(engine.schedule.warmup_type),
              Choice<WarmupType>({{"log", WarmupType::kLog},
                                  {"linear", WarmupType::kLinear}})),
      Setting("schedule.warmup_min_lr", SW_FIELD(engine.schedule.warmup_min_lr),
              Real()),

      Setting("precision.compute", SW_FIELD(engine.precision.compute),
              OrAuto(FloatType())),
      Setting("precision.reduce", SW_FIELD(engine.precision.reduce),
              FloatType()),
      ForSection(Setting("precision.loss_scale.fixed",
                         SW_FIELD(engine.precision.loss_scale.fixed),
                         FixedScale())),
      Setting("precision.loss_scale.initial",
              SW_FIELD(engine.precision.loss_scale.initial), Real()),
      Setting("precision.loss_scale.window",
              SW_FIELD(engine.precision.loss_scale.window), Integer<int64_t>()),
      Setting("precision.loss_scale.hysteresis",
              SW_FIELD(engine.precision.loss_scale.hysteresis), Integer<int>()),
      Setting("precision.loss_scale.consecutive_hysteresis",
              SW_FIELD(engine.precision.loss_scale.consecutive_hysteresis),
              Boolean()),
      Setting("precision.loss_scale.min",
              SW_FIELD(engine.precision.loss_scale.min), Real()),

      Setting("device", SW_FIELD(engine.device), OrAuto(DeviceName())),
      Setting("ranks", SW_FIELD(engine.ranks), OrAuto(Integer<int>())),
      Setting("threads", SW_FIELD(engine.threads), OrAuto(Integer<int>())),
      Setting("timeout", SW_FIELD(engine.timeout), Real()),

      Setting("memory.device", SW_FIELD(engine.memory.device), OrAuto(Size())),
      Setting("memory.host", SW_FIELD(engine.memory.host), OrAuto(Size())),
      Setting("memory.disk.path", SW_FIELD(engine.memory.disk.path), Path()),
      Setting("memory.disk.size", SW_FIELD(engine.memory.disk.size),
              OrAuto(Size())),

      Setting("sharding.stage", SW_FIELD(engine.sharding.stage),
              OrAuto(Integer<int>())),
      Setting("sharding.gather_bucket", SW_FIELD(engine.sharding.gather_bucket),
              OrAuto(Size())),
      Setting("sharding.reduce_bucket", SW_FIELD(engine.sharding.reduce_bucket),
              OrAuto(Size())),

      Setting("recompute", SW_FIELD(engine.recompute),
              OrAuto(Choice<Recompute>({{"none|false", Recompute::kNone},
                                        {"full|true", Recompute::kFull}}))),
      Setting("offload.optimizer", SW_FIELD(engine.offload.optimizer),
              StateTier()),
      Setting("offload.gradients", SW_FIELD(engine.offload.gradients),
              StateTier()),
      Setting("offload.parameters", SW_FIELD(engine.offload.parameters),
              StateTier()),
      Setting("offload.activations", SW_FIELD(engine.offload.activations),
              OrAuto(Choice<Tier>(
                  {{kNoOffload, Tier::kDevice}, {kHost, Tier::kHost}}))),
      Setting("offload.update", SW_FIELD(engine.offload.update),
              OrAuto(Choice<Tier>(
                  {{"device|gpu|cuda", Tier::kDevice}, {kHost, Tier::kHost}}))),

      Setting("compile.pipeline", SW_FIELD(engine.compile.pipeline), Word()),
      Setting("compile.disable", SW_FIELD(engine.compile.disable),
              ListOf(Word())),
      Setting("compile.dump", SW_FIELD(engine.compile.dump), Path()),
      Setting("compile.serial", SW_FIELD(engine.compile.serial), Boolean()),
      Setting("compile.poison", SW_FIELD(engine.compile.poison), Boolean()),
      Setting("compile.cuda_graphs", SW_FIELD(engine.compile.cuda_graphs),
              Boolean()),

      Setting("machine", SW_FIELD(engine.machine), OrAuto(NamedProfile())),
      Setting("throttle.link", SW_FIELD(engine.throttle.link), OrNull(Rate())),
      Setting("throttle.host", SW_FIELD(engine.throttle.host), OrNull(Rate())),
      Setting("throttle.disk", SW_FIELD(engine.throttle.disk), OrNull(Rate())),

      Setting("evaluate.every", SW_FIELD(evaluate_every), Integer<int64_t>(0)),
      Setting("checkpoint.every", SW_FIELD(checkpoint.every),
              Integer<int64_t>(0)),
      Setting("checkpoint.keep", SW_FIELD(checkpoint.keep),
              Integer<int64_t>(1)),

      Setting("output.dir", SW_FIELD(output.dir), Path()),
      Setting("output.export", SW_FIELD(output.export_type),
              OrAuto(Choice<Export>({{"fp32|float32|f32", Export::kF32},
                                     {"bf16|bfloat16", Export::kBF16},
                                     {"fp16|float16|f16|half", Export::kF16},
                                     {"none", Export::kNone}}))),
      Setting("output.overwrite", SW_FIELD(output.overwrite), Boolean()),

      Setting("sample.prompt", SW_FIELD(sample.prompt), OrNull(Text())),
      Setting("sample.tokens", SW_FIELD(sample.tokens), Integer<int64_t>(1)),
      Setting("sample.temperature", SW_FIELD(sample.temperature),
              RealThat([](double x) { return x >= 0; }, "at least 0")),

      Import("deepspeed", SW_FIELD(deepspeed)),
      Import("accelerate", SW_FIELD(accelerate)),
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
         section != "sample" && section != "epochs" && section != "stop_after";
}

}  // namespace shardwright::config
