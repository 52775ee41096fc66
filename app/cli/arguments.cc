#include "shardwright/app/cli/arguments.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string_view>
#include <utility>

#include "CLI/CLI.hpp"
#include "absl/strings/str_join.h"
#include "shardwright/app/config/load/load.h"
#include "shardwright/app/trainer/model_export.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/base/version.h"

namespace shardwright::cli {
namespace {

// Each command, and what follows its name.
constexpr auto kUsages =
    std::to_array<std::pair<std::string_view, std::string_view>>({
        {"train", "[CONFIG] [key=value ...]"},
        {"plan", "[CONFIG] [key=value ...] [--json] [--html FILE]"},
        {"eval", "[CONFIG] [key=value ...] [--json]"},
        {"preview", "[CONFIG] [key=value ...] [--count N] [--json]"},
        {"export",
         "CHECKPOINT_DIR OUT_DIR [--merge [--base MODEL]] [--type "
         "fp32|bf16|fp16] [--overwrite]"},
        {"sample",
         "MODEL_DIR [--chat [--system TEXT]] [--prompt TEXT] [--max-tokens N] "
         "[--temperature T] [--top-k K] [--top-p P] [--seed S]"},
        {"tokenize", "--tokenizer FILE --output OUT.bin INPUT..."},
        {"calibrate",
         "[CONFIG] [key=value ...] [--output PROFILE.yaml] [--device cpu|cuda] "
         "[--disk DIR]"},
        {"doctor", "[--device cpu|cuda] [--quick]"},
        {"keys", "[--markdown]"},
    });

constexpr const char* kTrainFooter = R"(Example:
  shardwright train run.yaml ranks=2 sharding.stage=3 optimizer.lr=1e-4
  shardwright train model.from=HuggingFaceTB/SmolLM2-135M-Instruct data.train=chats.parquet

With no config file, a run takes one epoch, and loaded weights get a fine-tuning
rate with a warm-up and a decay. The log says which, and where the results go.

Writes metrics.jsonl, tensorboard/, summary.json, config.yaml, checkpoints/ and
model/ under output.dir. With lora.rank=16 it trains adapters, and writes
adapter/ in place of model/. Running the same command again resumes from the
newest checkpoint. trace.steps=[5] shows where step 5 spends its time.
`shardwright keys` lists the keys.

Exit status:
  0      done
  1      a failure while running
  2      a bad config or input, or a memory budget that cannot be met
  128+n  stopped by signal n)";

constexpr const char* kPlanFooter = R"(Example:
  shardwright plan run.yaml machine=h100 ranks=32 memory.device=70GiB

Reads no weights and no data, needs no GPU, and leaves output.dir alone.
Exits with 2 if the budget cannot be met, and says what would fit.)";

constexpr const char* kEvalFooter = R"(Example:
  shardwright eval run.yaml model.from=runs/run/model

Scores the config's model on data.validation, or on data.train if there is none.
It holds no gradients or optimizer state, and leaves output.dir alone.)";

constexpr const char* kPreviewFooter = R"(Example:
  shardwright preview model.from=HuggingFaceTB/SmolLM2-135M-Instruct data.train=chats.parquet

Shows the first samples of data.train as the model will get them, with their
targets marked. It needs no weights, and leaves output.dir alone.)";

constexpr const char* kSampleFooter = R"(Example:
  shardwright sample runs/run/model --prompt "Once" --temperature 0.8 --top-k 40
  shardwright sample HuggingFaceTB/SmolLM2-135M-Instruct --chat --prompt "Why is the sky blue?"

With no --prompt it holds a conversation, in which each line is a user's turn.
It follows the model's generation_config.json where no flag says otherwise. If
that has no do_sample, it takes the likeliest token each time, unless
--temperature, --top-k, --top-p or --seed is given. The same seed gives the same
text.)";

constexpr const char* kTokenizeFooter = R"(Example:
  shardwright tokenize --tokenizer gpt2/tokenizer.json --output web.bin 'web/*.jsonl'

More tokens than a shard holds go to web-00000.bin, web-00001.bin and so on.
Each JSONL line ends with the tokenizer's end-of-text token.)";

constexpr const char* kExportFooter = R"(Example:
  shardwright export runs/my-run/checkpoints/step-100 my-model
  shardwright export runs/my-lora-run my-model --merge

Given a run's folder, it takes the newest checkpoint there. It needs one process,
no GPU and a few MiB of memory, whatever the size of the model.

An adapter's checkpoint gives a PEFT folder. With --merge, it or a PEFT folder
gives a whole model, in fp32 so that no update is rounded away.)";

constexpr const char* kCalibrateFooter = R"(Example:
  shardwright calibrate --output here.yaml --disk /mnt/nvme
  shardwright plan run.yaml machine=here.yaml

Takes a few seconds. Run it while the machine is otherwise idle.

With a config, it also times the GPU's kernels and algorithms for each matmul and
attention of that run, and stores the fastest. If the config names a `machine`,
they are added to that profile, whose other rates stay as they are:
  shardwright calibrate run.yaml --output here.yaml
  shardwright calibrate other.yaml machine=here.yaml --output here.yaml)";

constexpr const char* kDoctorFooter = R"(Example:
  CUDA_VISIBLE_DEVICES=3 shardwright doctor

Runs each kernel on the first GPU against the CPU, or with no GPU on the CPU
against a plain reference. Exits with 1 if one fails. A library that is missing
is listed, and is no failure.)";

constexpr const char* kKeysFooter = R"(Example:
  shardwright keys | grep -A 3 '^offload'

A key goes in the config file, or after its name as key=value.)";

void AddConfig(CLI::App& command, Arguments& arguments) {
  command
      .add_option("CONFIG", arguments.config, "A YAML file, which is optional")
      ->type_name("");
  command
      .add_option("SETTING", arguments.overrides,
                  "key=value, with a dotted key and a YAML value")
      ->type_name("");
}

void AddDevice(CLI::App& command, const std::string& help,
               Arguments& arguments) {
  command
      .add_option_function<std::string>(
          "--device",
          [&arguments](const std::string& name) {
            if (name == "auto") return;
            arguments.device =
                name == "cpu" ? DeviceKind::kCpu : DeviceKind::kCuda;
          },
          help + "; auto takes a GPU if there is one")
      ->transform(CLI::IsMember({"auto", "cpu", "cuda"}, CLI::ignore_case)
                      .description(""))
      ->type_name("cpu|cuda");
}

void AddType(CLI::App& command, const std::string& flag,
             const std::string& help, std::optional<DType>& type) {
  command
      .add_option_function<std::string>(
          flag,
          [&type](const std::string& name) { type = trainer::TypeNamed(name); },
          help)
      ->transform(CLI::IsMember({"fp32", "bf16", "fp16"}, CLI::ignore_case)
                      .description(""))
      ->type_name("fp32|bf16|fp16");
}

CLI::Validator Count() {
  return CLI::Range(int64_t{1}, int64_t{std::numeric_limits<int32_t>::max()})
      .description("");
}

void AddPreview(CLI::App& app, Arguments& arguments) {
  CLI::App* command =
      app.add_subcommand("preview", "Show samples as the model will get them");
  AddConfig(*command, arguments);
  command->add_option("--count", arguments.count, "How many samples to show")
      ->check(Count())
      ->type_name("N");
  command->add_flag("--json", arguments.json,
                    "Print a line for each sample, with input_ids and labels");
  command->footer(kPreviewFooter);
}

void AddSettings(CLI::App& command, generate::GivenSettings& settings) {
  command
      .add_option("--max-tokens", settings.max_new_tokens,
                  "The most to add; by default the model's, or else 64, or "
                  "512 in a chat")
      ->check(Count())
      ->type_name("N");
  command
      .add_option("--temperature", settings.temperature,
                  "What the scores are divided by; 0 takes the likeliest token")
      ->type_name("T");
  command
      .add_option("--top-k", settings.top_k,
                  "Draw from only the K likeliest tokens; 0 allows all")
      ->type_name("K");
  command
      .add_option("--top-p", settings.top_p,
                  "Draw from only the likeliest tokens that add up to P")
      ->type_name("P");
  command
      .add_option("--repetition-penalty", settings.repetition_penalty,
                  "Above 1, makes the tokens of the text so far less likely")
      ->type_name("R");
  command.add_option("--seed", settings.seed, "Of the draws; 0 by default")
      ->type_name("S");
}

void AddSample(CLI::App& app, Arguments& arguments) {
  trainer::SampleRequest& sample = arguments.sample;
  CLI::App* command =
      app.add_subcommand("sample", "Continue a text with a model, or chat");
  command
      ->add_option("MODEL_DIR", sample.model,
                   "A Hugging Face folder, a name on the hub, or a checkpoint")
      ->required()
      ->type_name("");
  // CLI11 would take an empty text for no value.
  const auto add_text = [&](const char* flag, std::optional<std::string>& to,
                            const char* help) {
    command
        ->add_option_function<std::string>(
            flag, [&to](const std::string& text) { to = text; }, help)
        ->type_name("TEXT");
  };
  add_text("--prompt", sample.prompt, "The text to continue");
  command->add_flag("--chat", sample.chat,
                    "Answer the prompt, through the model's chat template");
  add_text("--system", sample.system, "The system message of a chat");
  AddSettings(*command, sample.settings);
  command
      ->add_option("--context", sample.context,
                   "The most tokens that the model sees; by default the whole "
                   "text, or 4096 in a conversation")
      ->check(Count())
      ->type_name("N");
  command
      ->add_option("--tokenizer", sample.tokenizer,
                   "A tokenizer.json, a name on the hub or `bytes`, in place "
                   "of the model's")
      ->type_name("FILE");
  AddDevice(*command, "Where to run", arguments);
  AddType(*command, "--precision",
          "What to compute in; fp32 on the CPU and bf16 on a GPU by default",
          sample.compute);
  command->add_flag_callback(
      "--no-cache", [&sample] { sample.cache = false; },
      "Run the whole text for each token, to check the KV cache");
  command->add_flag("--timing", sample.timing,
                    "Log how fast the tokens were read and generated");
  command->add_flag("--json", arguments.json,
                    "Print one JSON object, with the token ids");
  command->footer(kSampleFooter);
}

void AddTokenize(CLI::App& app, TokenizeArguments& arguments) {
  CLI::App* command = app.add_subcommand(
      "tokenize", "Turn text and JSONL into llm.c token files");
  command
      ->add_option(
          "--tokenizer", arguments.tokenizer,
          "A tokenizer.json, its folder, a name on the hub, or `bytes`")
      ->required()
      ->type_name("FILE");
  command->add_option("--output", arguments.output, "The file to write")
      ->required()
      ->type_name("OUT.bin");
  command
      ->add_option("--shard-tokens", arguments.shard_tokens,
                   "The most in one file; 100 million by default")
      ->check(Count())
      ->type_name("N");
  command->add_option("INPUT", arguments.inputs, "Files or globs")
      ->required()
      ->type_name("");
  command->footer(kTokenizeFooter);
}

void AddExport(CLI::App& app, Arguments& arguments) {
  CLI::App* command = app.add_subcommand(
      "export", "Turn a checkpoint into a Hugging Face folder");
  command->add_option("CHECKPOINT_DIR", arguments.checkpoint, "What to read")
      ->required()
      ->type_name("");
  command->add_option("OUT_DIR", arguments.folder, "The folder to write")
      ->required()
      ->type_name("");
  AddType(*command, "--type",
          "Of the weights, in place of the run's output.export",
          arguments.type);
  command->add_flag("--overwrite", arguments.overwrite,
                    "Replace a model in OUT_DIR");
  CLI::Option* merge = command->add_flag(
      "--merge", arguments.merge, "Add an adapter into its base's weights");
  command
      ->add_option("--base", arguments.base,
                   "The base, in place of the one that the adapter names")
      ->needs(merge)
      ->type_name("MODEL");
  command->footer(kExportFooter);
}

void AddCommands(CLI::App& app, Arguments& arguments) {
  CLI::App* train =
      app.add_subcommand("train", "Train the model that a config describes");
  AddConfig(*train, arguments);
  train->footer(kTrainFooter);

  CLI::App* plan = app.add_subcommand(
      "plan",
      "Show the memory, traffic and step time that training would take");
  AddConfig(*plan, arguments);
  plan->add_flag("--json", arguments.json, "Print one JSON object");
  plan->add_option("--html", arguments.html,
                   "Also draw the plan, as one web page")
      ->type_name("FILE");
  plan->footer(kPlanFooter);

  CLI::App* eval =
      app.add_subcommand("eval", "Measure a model's loss and perplexity");
  AddConfig(*eval, arguments);
  eval->add_flag("--json", arguments.json, "Print one JSON object");
  eval->footer(kEvalFooter);

  AddPreview(app, arguments);
  AddExport(app, arguments);
  AddSample(app, arguments);
  AddTokenize(app, arguments.tokenize);

  CLI::App* calibrate = app.add_subcommand(
      "calibrate", "Measure this machine, for the config key `machine`");
  AddConfig(*calibrate, arguments);
  calibrate
      ->add_option("--output", arguments.output,
                   "Where to write the profile, in place of standard output")
      ->type_name("PROFILE.yaml");
  AddDevice(*calibrate, "What to measure", arguments);
  calibrate
      ->add_option("--disk", arguments.disk,
                   "A folder on the disk to measure, for offloading")
      ->type_name("DIR");
  calibrate->footer(kCalibrateFooter);

  CLI::App* doctor = app.add_subcommand(
      "doctor",
      "List this machine's devices and libraries, and check the kernels");
  AddDevice(*doctor, "Whose kernels to check", arguments);
  doctor->add_flag("--quick", arguments.quick, "Leave out the large cases");
  doctor->footer(kDoctorFooter);

  CLI::App* keys = app.add_subcommand(
      "keys", "List the config keys, with defaults and meanings");
  keys->add_flag("--markdown", arguments.markdown, "As a Markdown table");
  keys->footer(kKeysFooter);
}

std::string Usage(std::string_view command) {
  const auto* found = std::ranges::find(
      kUsages, command, [](const auto& usage) { return usage.first; });
  if (found == kUsages.end()) found = kUsages.begin();
  return absl::StrCat("shardwright ", found->first, " ", found->second);
}

// CLI11 would only call a mistyped command "not expected".
absl::Status CheckCommand(std::string_view word) {
  std::vector<std::string> commands;
  commands.reserve(kUsages.size());
  for (const auto& [name, usage] : kUsages) commands.emplace_back(name);
  if (std::ranges::count(commands, word) > 0 || word.starts_with('-')) {
    return absl::OkStatus();
  }
  const std::string known =
      "; the commands are " + absl::StrJoin(commands, ", ");
  const std::string near = DidYouMean(word, commands);
  return Invalid("unknown command '", word, "'", near.empty() ? known : near);
}

// The parser puts the first argument in CONFIG, though it may be a setting.
absl::Status FindConfig(const CLI::App& command, Arguments& arguments) {
  if (command.get_option_no_throw("CONFIG") == nullptr) return absl::OkStatus();
  if (arguments.config.empty()) {
    if (arguments.command == "calibrate") return absl::OkStatus();
    return Invalid(
        "CONFIG is required, or settings such as model.from=NAME "
        "data.train=FILE; usage: ",
        Usage(arguments.command));
  }
  if (!NamesConfigFile(arguments.config)) {
    arguments.overrides.insert(arguments.overrides.begin(),
                               std::exchange(arguments.config, ""));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Arguments> ParseArguments(int argc, const char* const* argv) {
  CLI::App app(
      "Shardwright trains a model that is sharded across CPU or GPU ranks.",
      "shardwright");
  app.require_subcommand(1);
  app.set_version_flag("--version", absl::StrCat("shardwright ", kVersion),
                       "Print the version and exit");
  app.get_formatter()->enable_footer_formatting(false);
  Arguments arguments;
  AddCommands(app, arguments);

  if (argc > 1) SW_RETURN_IF_ERROR(CheckCommand(argv[1]));
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return Arguments();
  } catch (const CLI::ParseError& error) {
    return Invalid(error.what(), "; usage: ", Usage(argc > 1 ? argv[1] : ""));
  }
  const CLI::App& command = *app.get_subcommands().front();
  arguments.command = command.get_name();
  SW_RETURN_IF_ERROR(FindConfig(command, arguments));
  return arguments;
}

}  // namespace shardwright::cli
