// The table of the keys of EngineOptions. engine/schema/key.h says what a row
// can state, and app/config/schema.cc adds the keys of `shardwright train`.

#include "shardwright/engine/keys.h"

#include <cmath>
#include <optional>
#include <string_view>
#include <utility>

#include "shardwright/engine/key_values.h"
#include "shardwright/engine/schema/plain_text.h"
#include "shardwright/engine/schema/ranges.h"
#include "shardwright/nn/custom_optimizer.h"

namespace shardwright::config {
namespace {

using nn::ScheduleType;
using nn::WarmupType;
using Options = EngineOptions;
using Recompute = EngineOptions::Recompute;

#define SW_OPTION(path) SW_MEMBER(EngineOptions, path)

std::vector<EngineKey> LengthAndBatchKeys() {
  return {
      Row("batch.global", SW_OPTION(batch.global), Integer<int64_t>(),
          "Samples per optimizer step, over all ranks. An epoch's last "
          "step takes what is left.")
          .Range(Between(1, kMaxBatch)),
      Row("batch.micro", SW_OPTION(batch.micro), OrAuto(Integer<int64_t>()),
          "Samples, or rows of packed samples, per rank and micro-step. The "
          "ranks of the tensor and context axes share theirs. It "
          "need not divide `batch.global`, and is at most a rank's share "
          "of it.")
          .Range(Between(1, kMaxBatch))
          .IfChanged(OnChange::kAllow),
      Row("steps", SW_OPTION(steps), Integer<int64_t>(),
          "Optimizer steps, and the length of the schedule.")
          .Range(AtLeast(1))
          .IfChanged(OnChange::kAllow),
      Row("seed", SW_OPTION(seed), Integer<uint64_t>(),
          "For fresh weights, dropout and shuffling."),
  };
}

constexpr std::string_view kCustomIgnores =
    "this optimizer.type does not read it";
bool CustomIgnores(const Options& o, std::string_view key) {
  return o.optimizer.custom && !o.optimizer.Reads(key);
}

constexpr std::string_view kSgd = "optimizer.type is sgd";
bool IsSgd(const Options& o) {
  return o.optimizer.type == nn::OptimizerType::kSgd;
}

constexpr std::string_view kNotMuon = "optimizer.type is not muon";
bool IsNotMuon(const Options& o) {
  return o.optimizer.type != nn::OptimizerType::kMuon;
}

absl::Status ValidMuonRate(std::string_view name,
                           const std::optional<double>& rate,
                           const Options& o) {
  if (!rate) return absl::OkStatus();
  SW_RETURN_IF_ERROR(NonNegative(name, *rate));
  if (*rate > 0 && o.optimizer.lr > 0) return absl::OkStatus();
  return Invalid(name,
                 " follows the schedule in proportion to optimizer.lr, so "
                 "both must be above 0");
}

std::vector<EngineKey> OptimizerKeys() {
  using AdjustLr = nn::MuonOptions::AdjustLr;
  return {
      Row("optimizer.type", SW_OPTION(optimizer), OptimizerName(),
          "`adamw`, `adam`, `sgd`, `lion`, `adagrad`, `muon`, or one that "
          "your program registered.")
          .ParsedBy(ReadOptimizerName)
          .Range(ValidOptimizer)
          .IfChanged(OnChange::kRefuse),
      Row("optimizer.lr", SW_OPTION(optimizer.lr), Real(), "The peak rate.")
          .Range(NonNegative),
      Row("optimizer.betas", SW_OPTION(optimizer.betas), Betas(),
          "For `adamw`, `adam` and `lion`, and the AdamW beside `muon`.")
          .Range(ValidBetas)
          .UnusedIf([](const Options& o) { return CustomIgnores(o, "betas"); },
                    kCustomIgnores)
          .UnusedIf(IsSgd, kSgd)
          .UnusedIf(
              [](const Options& o) { return !o.optimizer.Reads("betas"); },
              "optimizer.type is adagrad"),
      Row("optimizer.eps", SW_OPTION(optimizer.eps), Real(),
          "For `adamw`, `adam` and `adagrad`, and the AdamW beside `muon`.")
          .Range(NonNegative)
          .Requires(NonZeroInFp32)
          .UnusedIf([](const Options& o) { return CustomIgnores(o, "eps"); },
                    kCustomIgnores)
          .UnusedIf(IsSgd, kSgd)
          .UnusedIf([](const Options& o) { return !o.optimizer.Reads("eps"); },
                    "optimizer.type is lion"),
      Row("optimizer.momentum", SW_OPTION(optimizer.momentum), Real(),
          "For `sgd`.")
          .Range(Fraction)
          .UnusedIf(
              [](const Options& o) { return CustomIgnores(o, "momentum"); },
              kCustomIgnores)
          .UnusedIf(
              [](const Options& o) {
                return !IsNotMuon(o) && o.optimizer.momentum != 0;
              },
              "Muon's is optimizer.muon.momentum")
          .UnusedIf(
              [](const Options& o) {
                return !o.optimizer.Reads("momentum") &&
                       o.optimizer.momentum != 0;
              },
              "optimizer.type is not sgd"),
      Row("optimizer.weight_decay", SW_OPTION(optimizer.weight_decay), Real(),
          "Decoupled for `adamw`, `lion` and `muon`, and added to the gradient "
          "for the others.")
          .Range(NonNegative)
          .UnusedIf(
              [](const Options& o) { return CustomIgnores(o, "weight_decay"); },
              kCustomIgnores),
      Row("optimizer.decay_vectors", SW_OPTION(optimizer.decay_vectors),
          Boolean(), "Whether biases and norm weights decay too.")
          .UnusedIf(
              [](const Options& o) { return CustomIgnores(o, "weight_decay"); },
              kCustomIgnores)
          .UnusedIf(
              [](const Options& o) {
                return o.optimizer.decay_vectors &&
                       o.optimizer.weight_decay == 0;
              },
              "optimizer.weight_decay is 0"),
      Row("optimizer.clip_norm", SW_OPTION(optimizer.clip_norm), Real(),
          "The largest global gradient norm. 0 turns clipping off.")
          .Range(NonNegative),
      Row("optimizer.muon.lr", SW_OPTION(optimizer.muon.lr), OrAuto(Real()),
          "The peak rate of Muon's matrices. `auto` is `optimizer.lr`.")
          .Requires(ValidMuonRate)
          .UnusedIf(IsNotMuon, kNotMuon),
      Row("optimizer.muon.momentum", SW_OPTION(optimizer.muon.momentum), Real(),
          "Muon's momentum, in Nesterov's form.")
          .Range(Fraction)
          .UnusedIf(IsNotMuon, kNotMuon),
      Row("optimizer.muon.adjust_lr", SW_OPTION(optimizer.muon.adjust_lr),
          Choice<AdjustLr>({{"match_rms_adamw", AdjustLr::kMatchRmsAdamW},
                            {"original", AdjustLr::kOriginal}}),
          "How a matrix's shape scales its rate, as in PyTorch: "
          "`match_rms_adamw`, under which AdamW's rate suits, or `original`.")
          .UnusedIf(IsNotMuon, kNotMuon),
      Row("optimizer.muon.exclude", SW_OPTION(optimizer.muon.exclude),
          ListOf(Word()),
          "Globs over whole names, for hidden matrices that are to follow "
          "AdamW.")
          .UnusedIf(IsNotMuon, kNotMuon),
  };
}

bool WarmsUpToTheEnd(const Options& o) {
  return o.schedule.decays() && !o.schedule.is_deepspeeds() &&
         o.schedule.WarmupSteps(o.steps) >=
             o.schedule.total_steps.value_or(o.steps);
}

absl::Status ValidWarmupRatio(std::string_view name,
                              const std::optional<double>& ratio,
                              const Options& o) {
  if (!ratio) return absl::OkStatus();
  if (std::isnan(*ratio) || *ratio < 0 || *ratio > 1) {
    return Invalid(name, " is ", *ratio,
                   ", and must be from 0 to 1; for a number of steps, set "
                   "schedule.warmup_steps");
  }
  if (o.schedule.warmup_steps == 0) return absl::OkStatus();
  return Invalid(name,
                 " and schedule.warmup_steps are both set; remove one, or set "
                 "schedule.warmup_steps=0");
}

template <ScheduleType kType>
bool HasMinRateUnder(const Options& o) {
  return o.schedule.min_lr != 0 && o.schedule.type == kType;
}

constexpr std::string_view kNoDecay = "the schedule does not decay";

constexpr std::string_view kNotDeepSpeeds =
    "schedule.type is not one of DeepSpeed's";
bool IsNotDeepSpeeds(const Options& o) { return !o.schedule.is_deepspeeds(); }

std::vector<EngineKey> ScheduleKeys() {
  return {
      Row("schedule.type", SW_OPTION(schedule.type),
          Choice<ScheduleType>(
              {{"constant", ScheduleType::kConstant},
               {"linear", ScheduleType::kLinear},
               {"cosine", ScheduleType::kCosine},
               {"wsd|warmup_stable_decay", ScheduleType::kWsd},
               {"warmup_lr|WarmupLR", ScheduleType::kWarmupLr},
               {"warmup_decay_lr|WarmupDecayLR", ScheduleType::kWarmupDecayLr},
               {"warmup_cosine_lr|WarmupCosineLR",
                ScheduleType::kWarmupCosineLr}}),
          "`constant`; `linear` or `cosine`, which reach `min_lr` at the last "
          "step; `wsd`, which holds the peak until a cosine decay at the end; "
          "or DeepSpeed's `warmup_lr`, `warmup_decay_lr` and "
          "`warmup_cosine_lr`.")
          .UnusedIf(WarmsUpToTheEnd, "the warm-up leaves no steps to decay in"),
      Row("schedule.warmup_steps", SW_OPTION(schedule.warmup_steps),
          Integer<int64_t>(),
          "Update n of the warm-up has the rate `lr * n / warmup_steps`.")
          .Range(AtLeast(0)),
      Row("schedule.warmup_ratio", SW_OPTION(schedule.warmup_ratio),
          OrNull(Real()),
          "In place of `warmup_steps`: the warm-up as a share of the "
          "schedule, rounded up to whole steps.")
          .Requires(ValidWarmupRatio),
      Row("schedule.decay_steps", SW_OPTION(schedule.decay_steps),
          OrAuto(Integer<int64_t>()),
          "For `wsd`: how many of the last steps decay. `auto` is a fifth of "
          "the schedule.")
          .Range(AtLeast(1))
          .UnusedIf(
              [](const Options& o) {
                return o.schedule.type != ScheduleType::kWsd;
              },
              "schedule.type is not wsd"),
      Row("schedule.min_lr", SW_OPTION(schedule.min_lr), Real(),
          "The rate that a decay reaches just after its last step.")
          .Range(NonNegative)
          .Requires(AtMostPeakRate)
          .UnusedIf(HasMinRateUnder<ScheduleType::kConstant>,
                    "schedule.type is constant")
          .UnusedIf(HasMinRateUnder<ScheduleType::kWarmupDecayLr>,
                    "warmup_decay_lr decays to schedule.warmup_min_lr")
          .UnusedIf(
              [](const Options& o) {
                return o.schedule.min_lr != 0 && !o.schedule.decays();
              },
              kNoDecay),
      Row("schedule.total_steps", SW_OPTION(schedule.total_steps),
          OrAuto(Integer<int64_t>()),
          "The step at which a decay ends, if not the last.")
          .Range(AtLeast(1))
          .UnusedIf([](const Options& o) { return !o.schedule.decays(); },
                    kNoDecay),
      Row("schedule.warmup_type", SW_OPTION(schedule.warmup_type),
          Choice<WarmupType>(
              {{"log", WarmupType::kLog}, {"linear", WarmupType::kLinear}}),
          "For DeepSpeed's schedulers: a `log` or a `linear` warm-up.")
          .UnusedIf(IsNotDeepSpeeds, kNotDeepSpeeds),
      Row("schedule.warmup_min_lr", SW_OPTION(schedule.warmup_min_lr), Real(),
          "For DeepSpeed's schedulers: the rate that the warm-up starts from.")
          .Range(NonNegative)
          .Requires(AtMostPeakRate)
          .UnusedIf(IsNotDeepSpeeds, kNotDeepSpeeds),
  };
}

constexpr std::string_view kOneRank = "there is one rank";

constexpr std::string_view kNotFp16 = "precision.compute is not fp16";
bool IsNotFp16(const Options& o) { return o.precision.compute != DType::kF16; }

constexpr std::string_view kFixedScale = "the loss scale is fixed";
bool HasFixedScale(const Options& o) {
  return o.precision.loss_scale.fixed.has_value();
}

bool HasNoMomentsToNarrow(const Options& o) {
  const nn::OptimizerOptions& rule = o.optimizer;
  return o.precision.moments != DType::kF32 &&
         (rule.custom
              ? rule.custom->slots.empty()
              : rule.type == nn::OptimizerType::kSgd && rule.momentum == 0);
}

std::vector<EngineKey> PrecisionKeys() {
  return {
      Row("precision.compute", SW_OPTION(precision.compute),
          OrAuto(FloatType()),
          "`fp32`, `bf16` or `fp16`; `auto` is bf16 on CUDA and fp32 on "
          "the CPU.")
          .Range(ValidFloatType)
          .IfChanged(OnChange::kAllow),
      Row("precision.matmul", SW_OPTION(precision.matmul),
          Choice<Options::Matmul>({{"auto", Options::Matmul::kAuto},
                                   {"fp8", Options::Matmul::kFp8}}),
          "`fp8` runs the hidden layers' matmuls in 8 bits, and makes an "
          "`auto` compute type bf16. `auto` is the compute type.")
          .Requires(NarrowIfFp8)
          .IfChanged(OnChange::kAllow),
      Row("precision.reduce", SW_OPTION(precision.reduce), FloatType(),
          "The type that gradients travel in between ranks.")
          .Range(ValidFloatType)
          .IfChanged(OnChange::kAllow)
          .UnusedIf(
              [](const Options& o) {
                return o.ranks == 1 && o.precision.reduce != DType::kF32;
              },
              kOneRank),
      Row("precision.moments", SW_OPTION(precision.moments), FloatType(),
          "The type of the optimizer's slots: `fp32`, or `bf16` with "
          "stochastic rounding.")
          .Range(ValidStateType)
          .UnusedIf(HasNoMomentsToNarrow, "the optimizer keeps none"),
      Row("precision.master", SW_OPTION(precision.master), FloatType(),
          "The type of the weights that train: `fp32`, or `bf16` with "
          "stochastic rounding and no second copy.")
          .Range(ValidStateType),
      Row("precision.loss_scale.fixed", SW_OPTION(precision.loss_scale.fixed),
          FixedScale(),
          "For fp16: keeps the scale at this number. "
          "`precision.loss_scale: 128` says the same.")
          .StandsForSection()
          .Range(ValidLossScale)
          .UnusedIf(IsNotFp16, kNotFp16),
      Row("precision.loss_scale.initial",
          SW_OPTION(precision.loss_scale.initial), Real(),
          "The first value of a dynamic scale.")
          .Range(ValidLossScale)
          .UnusedIf(IsNotFp16, kNotFp16)
          .UnusedIf(HasFixedScale, kFixedScale),
      Row("precision.loss_scale.window", SW_OPTION(precision.loss_scale.window),
          Integer<int64_t>(),
          "The steps without an overflow after which the scale doubles.")
          .Range(AtLeast(1))
          .UnusedIf(IsNotFp16, kNotFp16)
          .UnusedIf(HasFixedScale, kFixedScale),
      Row("precision.loss_scale.hysteresis",
          SW_OPTION(precision.loss_scale.hysteresis), Integer<int>(),
          "The overflows that it takes to halve the scale.")
          .Range(AtLeast(1))
          .UnusedIf(IsNotFp16, kNotFp16)
          .UnusedIf(HasFixedScale, kFixedScale),
      Row("precision.loss_scale.consecutive_hysteresis",
          SW_OPTION(precision.loss_scale.consecutive_hysteresis), Boolean(),
          "Whether only overflows in a row count.")
          .UnusedIf(IsNotFp16, kNotFp16)
          .UnusedIf(HasFixedScale, kFixedScale),
      Row("precision.loss_scale.min", SW_OPTION(precision.loss_scale.min),
          Real(), "The least scale. An overflow there ends the run.")
          .Range(ValidLossScale)
          .Requires(AtMostInitialScale)
          .UnusedIf(IsNotFp16, kNotFp16)
          .UnusedIf(HasFixedScale, kFixedScale),
  };
}

constexpr std::string_view kNoDisk = "there is no memory.disk.path";
bool HasNoDisk(const Options& o) { return o.memory.disk.path.empty(); }

constexpr std::string_view kDiskUnused =
    "neither offload.optimizer nor offload.parameters is disk or auto";
bool LeavesDiskUnused(const Options& o) {
  return !HasNoDisk(o) && o.offload.gradients != Tier::kDisk &&
         o.offload.optimizer.value_or(Tier::kDisk) != Tier::kDisk &&
         o.offload.parameters.value_or(Tier::kDisk) != Tier::kDisk;
}

std::vector<EngineKey> ResourceKeys() {
  return {
      Row("device", SW_OPTION(device), OrAuto(DeviceName()),
          "`cpu` or `cuda`; `auto` is the device of a named `machine`, or "
          "else a GPU if there is one.")
          .IfChanged(OnChange::kAllow),
      Row("ranks", SW_OPTION(ranks), OrAuto(Integer<int>()),
          "One per GPU, or 1 on the CPU, all in one process. Under a "
          "launcher, one per process.")
          .Range(Between(1, kMaxRanks))
          .IfChanged(OnChange::kAllow),
      Row("threads", SW_OPTION(threads), OrAuto(Integer<int>()),
          "Compute threads per CPU rank; `auto` is cores / ranks.")
          .Range(Between(1, kMaxThreads))
          .IfChanged(OnChange::kAllow)
          .UnusedIf(
              [](const Options& o) { return o.device == DeviceKind::kCuda; },
              "the device is cuda"),
      Row("timeout", SW_OPTION(timeout), Real(),
          "Seconds that a rank waits for the others.")
          .Range(ValidTimeout)
          .RanksMayDiffer()
          .IfChanged(OnChange::kIgnore),
      Row("memory.device", SW_OPTION(memory.device), OrAuto(Size()),
          "The budget per rank: bytes, or a size such as `512MiB` or `80GB`. "
          "`auto` is what the machine, or the named `machine`, has.")
          .Range(AtLeast(1))
          .IfChanged(OnChange::kAllow),
      Row("memory.host", SW_OPTION(memory.host), OrAuto(Size()),
          "The budget per rank in the host's memory. `auto` is a rank's "
          "share of what the machine has.")
          .Range(AtLeast(1))
          .IfChanged(OnChange::kAllow),
      Row("memory.disk.path", SW_OPTION(memory.disk.path), Path(),
          "A folder on a fast local disk, for offloaded state. It must "
          "exist, except to `plan` for a named `machine`. Without it "
          "nothing goes to disk.")
          .RanksMayDiffer()
          .IfChanged(OnChange::kAllow)
          .UnusedIf(LeavesDiskUnused, kDiskUnused),
      Row("memory.disk.size", SW_OPTION(memory.disk.size), OrAuto(Size()),
          "The budget per rank in that folder. `auto` is a rank's share of "
          "the file system. What the plan needs must also be free.")
          .Range(AtLeast(1))
          .IfChanged(OnChange::kAllow)
          .UnusedIf(HasNoDisk, kNoDisk)
          .UnusedIf(LeavesDiskUnused, kDiskUnused),
  };
}

std::vector<EngineKey> ParallelKeys() {
  const auto degree = [](const char* name, auto member, const char* meaning) {
    return EngineKey(Row(name, member, OrAuto(Integer<int>()), meaning)
                         .Range(Between(1, kMaxRanks))
                         .IfChanged(OnChange::kAllow));
  };
  return {
      degree("parallel.replicate", SW_OPTION(parallel.replicate),
             "Copies of the sharded state, which exchange gradients once a "
             "step. The ranks that the four degrees leave over shard. Under a "
             "pinned `sharding.stage`, an `auto` degree is 1."),
      degree("parallel.tensor", SW_OPTION(parallel.tensor),
             "Ranks that split each layer's weights, and its tokens between "
             "the layers."),
      degree("parallel.context", SW_OPTION(parallel.context),
             "Ranks that split each sample's tokens."),
      degree("parallel.expert", SW_OPTION(parallel.expert),
             "Ranks that split the experts. For the other weights they shard."),
  };
}

std::vector<EngineKey> PlacementKeys() {
  return {
      Row("sharding.stage", SW_OPTION(sharding.stage), OrAuto(Integer<int>()),
          "`auto` chooses for each tensor. 0 to 3 pin the layout of that "
          "ZeRO stage.")
          .Range(Between(0, 3))
          .IfChanged(OnChange::kAllow),
      Row("sharding.gather_bucket", SW_OPTION(sharding.gather_bucket),
          OrAuto(Size()),
          "The size up to which weights share a gather; 0 gives each its "
          "own. `auto` follows from the link's latency.")
          .Range(AtLeast(0))
          .IfChanged(OnChange::kAllow)
          .UnusedIf(
              [](const Options& o) {
                return o.ranks == 1 || o.sharding.stage == 0;
              },
              "one rank, or stage 0, gathers nothing"),
      Row("sharding.reduce_bucket", SW_OPTION(sharding.reduce_bucket),
          OrAuto(Size()), "The same for gradients and their reductions.")
          .Range(AtLeast(0))
          .IfChanged(OnChange::kAllow)
          .UnusedIf([](const Options& o) { return o.ranks == 1; }, kOneRank),
      Row("recompute", SW_OPTION(recompute),
          OrAuto(Choice<Recompute>({{"none|false", Recompute::kNone},
                                    {"full|true", Recompute::kFull}})),
          "`auto` recomputes as much as the budget needs. `none` keeps "
          "every activation, and `full` recomputes every block.")
          .IfChanged(OnChange::kAllow),
      Row("offload.optimizer", SW_OPTION(offload.optimizer), StateTier(),
          "Where optimizer state lives: `none` (on the device), `host` or "
          "`disk`. `auto` moves only what the budget forces, and a tier "
          "moves all of it.")
          .Requires(PathIfDisk)
          .IfChanged(OnChange::kAllow),
      Row("offload.gradients", SW_OPTION(offload.gradients), StateTier(),
          "Where gradients wait between micro-steps: `none`, `host` or "
          "`disk`. With `auto`, they stay if `offload.optimizer` is "
          "`none`, and on the CPU they follow it to disk.")
          .Requires(PathIfDisk)
          .IfChanged(OnChange::kAllow),
      Row("offload.parameters", SW_OPTION(offload.parameters), StateTier(),
          "Where the weights that the model reads live: `none`, `host` or "
          "`disk`.")
          .Requires(PathIfDisk)
          .IfChanged(OnChange::kAllow),
      Row("offload.activations", SW_OPTION(offload.activations),
          OrAuto(Choice<Tier>(
              {{kNoOffload, Tier::kDevice}, {kHost, Tier::kHost}})),
          "`none` or `host`, for the activations that wait for the "
          "backward pass.")
          .Range(NotDisk("none or host"))
          .IfChanged(OnChange::kAllow),
      Row("offload.update", SW_OPTION(offload.update),
          OrAuto(Choice<Tier>(
              {{"device|gpu|cuda", Tier::kDevice}, {kHost, Tier::kHost}})),
          "Where offloaded optimizer state is updated: `device` or `host`. "
          "`auto` takes the faster.")
          .Range(NotDisk("device or host"))
          .IfChanged(OnChange::kAllow)
          .UnusedIf(
              [](const Options& o) {
                return o.offload.optimizer == Tier::kDevice;
              },
              "offload.optimizer is none"),
  };
}

std::vector<EngineKey> CompileKeys() {
  return {
      Row("compile.pipeline", SW_OPTION(compile.pipeline), Word(),
          "`default`, the baselines `eager` and `deepcompile`, or one that "
          "your program registered.")
          .IfChanged(OnChange::kAllow),
      Row("compile.disable", SW_OPTION(compile.disable), ListOf(Word()),
          "Names of passes to leave out.")
          .IfChanged(OnChange::kAllow),
      Row("compile.dump", SW_OPTION(compile.dump), Path(),
          "A folder for the IR after each pass.")
          .RanksMayDiffer()
          .IfChanged(OnChange::kAllow),
      Row("compile.serial", SW_OPTION(compile.serial), Boolean(),
          "For debugging: run one instruction at a time.")
          .IfChanged(OnChange::kAllow),
      Row("compile.poison", SW_OPTION(compile.poison), Boolean(),
          "For debugging: fill released memory with NaN.")
          .RanksMayDiffer()
          .IfChanged(OnChange::kAllow),
      Row("compile.cuda_graphs", SW_OPTION(compile.cuda_graphs), Boolean(),
          "Whether a GPU replays its kernels as CUDA graphs.")
          .RanksMayDiffer()
          .IfChanged(OnChange::kAllow)
          .UnusedIf(
              [](const Options& o) { return o.device == DeviceKind::kCpu; },
              "the device is the CPU")
          .UnusedIf(
              [](const Options& o) {
                return o.compile.cuda_graphs && o.compile.serial;
              },
              "compile.serial is set"),
  };
}

bool OffloadsNothing(const Options& o) {
  return o.offload.optimizer == Tier::kDevice &&
         o.offload.parameters == Tier::kDevice &&
         o.offload.gradients <= Tier::kDevice &&
         o.offload.activations == Tier::kDevice;
}

absl::Status NeedsNodes(std::string_view name,
                        const std::optional<double>& rate, const Options& o) {
  if (!rate || o.throttle.ranks_per_node) return absl::OkStatus();
  return Invalid(name,
                 " is set, and there are no nodes for it to join; set "
                 "throttle.ranks_per_node");
}

absl::Status NeedsNetwork(std::string_view name,
                          const std::optional<int>& ranks, const Options& o) {
  if (!ranks || o.throttle.network) return absl::OkStatus();
  return Invalid(
      name, " is set, and nothing tells the nodes apart; set throttle.network");
}

std::vector<EngineKey> ThrottleKeys() {
  return {
      Row("throttle.link", SW_OPTION(throttle.link), OrNull(Rate()),
          "A rate such as `200MB/s`. Each collective of CPU ranks then "
          "takes its whole size over this rate, one at a time, and the "
          "planner knows it.")
          .Range(PositiveRate)
          .IfChanged(OnChange::kAllow)
          .UnusedIf(
              [](const Options& o) { return o.throttle.link && o.ranks == 1; },
              kOneRank),
      Row("throttle.network", SW_OPTION(throttle.network), OrNull(Rate()),
          "The rate of the link between pretended nodes, which a node's ranks "
          "share. `throttle.link` is then that inside a node.")
          .Range(PositiveRate)
          .Requires(NeedsNodes)
          .IfChanged(OnChange::kAllow),
      Row("throttle.ranks_per_node", SW_OPTION(throttle.ranks_per_node),
          OrNull(Integer<int>()), "The CPU ranks in each pretended node.")
          .Range(Between(1, kMaxRanks))
          .Requires(NeedsNetwork)
          .IfChanged(OnChange::kAllow)
          .UnusedIf(
              [](const Options& o) {
                return o.ranks && o.throttle.ranks_per_node >= o.ranks;
              },
              "one node has all the ranks"),
      Row("throttle.host", SW_OPTION(throttle.host), OrNull(Rate()),
          "The most that each rank copies between device and host, as a "
          "rate for each direction. The planner knows it.")
          .Range(PositiveRate)
          .IfChanged(OnChange::kAllow)
          .UnusedIf(
              [](const Options& o) {
                return o.throttle.host && OffloadsNothing(o);
              },
              "every offload is none"),
      Row("throttle.disk", SW_OPTION(throttle.disk), OrNull(Rate()),
          "The same for the disk.")
          .Range(PositiveRate)
          .IfChanged(OnChange::kAllow)
          .UnusedIf(
              [](const Options& o) { return o.throttle.disk && HasNoDisk(o); },
              kNoDisk)
          .UnusedIf(
              [](const Options& o) {
                return o.throttle.disk && LeavesDiskUnused(o);
              },
              kDiskUnused),
  };
}

#undef SW_OPTION

std::vector<EngineKey> MakeEngineKeys() {
  std::vector<EngineKey> keys;
  for (const auto group :
       {LengthAndBatchKeys, OptimizerKeys, ScheduleKeys, PrecisionKeys,
        ResourceKeys, ParallelKeys, PlacementKeys, CompileKeys, ThrottleKeys}) {
    for (EngineKey& key : group()) keys.push_back(std::move(key));
  }
  return keys;
}

}  // namespace

template <typename T>
EngineKey::EngineKey(const Row<EngineOptions, T>& row)
    : BasicKey(row.key()),
      describe(
          [member = row.member(), yaml = write](const EngineOptions& options) {
            return PlainText(member.get(options)).value_or(yaml(options));
          }),
      copy([member = row.member()](const EngineOptions& from,
                                   EngineOptions& to) {
        member.edit(to) = member.get(from);
      }) {}

const std::vector<EngineKey>& EngineKeys() {
  static const auto* const keys = new std::vector<EngineKey>(MakeEngineKeys());
  return *keys;
}

}  // namespace shardwright::config
