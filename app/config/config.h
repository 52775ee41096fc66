// A run's settings, from a YAML file and "dotted.key=value" overrides.
// docs/config.md describes the keys.

#ifndef SHARDWRIGHT_APP_CONFIG_CONFIG_H_
#define SHARDWRIGHT_APP_CONFIG_CONFIG_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/engine/options.h"
#include "shardwright/models/hf/config.h"

namespace shardwright {

// What `shardwright train` needs. Paths are absolute, and an empty optional is
// `auto`.
struct Config {
  static constexpr std::string_view kBytes = "bytes";

  enum class Export : uint8_t { kF32, kBF16, kF16, kNone };

  using Quantize = EngineOptions::Quantize;

  struct Model {
    std::string from;  // A path, or a name that begins with hub::kScheme.
    std::vector<hf::ConfigField> config;
    std::vector<std::string> freeze;
    std::vector<std::string> add_tokens;
    std::string adapter;
    Quantize quantize = Quantize::kNone;
    // These are not keys. For a name on the hub, they are the missing path that
    // its text could also mean, and the folder that it has been downloaded to.
    std::string as_path;
    std::string snapshot;
  };
  struct Lora {
    int64_t rank = 0;  // With 0 there is no new adapter.
    std::optional<double> alpha;
    double dropout = 0;
    // As in PEFT, a string is `all-linear` or a regular expression, and a list
    // has the ends of names.
    std::variant<std::string, std::vector<std::string>> targets = "all-linear";
    bool rslora = false;
  };
  enum class ObjectiveType : uint8_t { kLm, kDpo };
  struct Objective {
    std::optional<ObjectiveType> type;
    double beta = 0.1;
  };
  // An entry of data.train: a file, a folder or a glob.
  struct DataSource {
    std::string files;
    std::optional<double> weight;
    // If there are any, they take the place of Data::columns.
    std::map<std::string, std::string> columns;

    bool operator==(const DataSource&) const = default;
  };
  enum class TrainOn : uint8_t { kAssistant, kLast, kAll };
  // At most one of the two is set.
  struct Validation {
    std::vector<std::string> files;
    std::optional<double> fraction;
  };
  struct Data {
    std::vector<DataSource> train;
    Validation validation;
    std::map<std::string, std::string> columns;  // Our name, and the files'.
    std::optional<std::string> chat_template;
    TrainOn train_on = TrainOn::kAssistant;
    std::optional<std::string> tokenizer;  // kBytes, or a path.
    std::optional<bool> append_eos;
    std::optional<int64_t> sequence_length;
    bool shuffle = true;
    // These are not keys. In a resolved config they are false if the data has
    // no text, no place for an end-of-text token, no rows, or no chats.
    bool has_text = true;
    bool ends_texts = true;
    bool has_rows = true;
    bool has_chats = true;

    // `auto` starts from this, and grows to fit the longest row.
    int64_t length() const { return sequence_length.value_or(256); }
  };
  struct Checkpoint {
    std::optional<int64_t> every;
    std::optional<double> minutes;
    int64_t keep = 2;
    bool best = false;
  };
  struct Output {
    std::string dir;
    std::optional<Export> export_type;
    bool overwrite = false;
  };
  // What to generate once training ends.
  struct Sample {
    std::optional<std::string> prompt;
    int64_t tokens = 64;
    double temperature = 0;
  };

  // Where a key was set.
  struct Origin {
    std::string place;  // "run.yaml:14"
    bool imported = false;
    bool on_command_line = false;  // The command line set the key.
  };
  // This records what became of a key of a DeepSpeed or accelerate config. A
  // refused key has no record, as it fails the loading.
  struct ImportedKey {
    std::string file;
    std::string key;
    std::string setting;  // This is our key, if theirs was applied.
    // This says why the key has no effect, or is a remark on an applied key.
    std::string reason;
  };

  Model model;
  Lora lora;
  Objective objective;
  Data data;
  EngineOptions engine;
  // A resolved config has engine.steps in place of `epochs`.
  std::optional<double> epochs;
  std::optional<int64_t> stop_after;
  int64_t evaluate_every = 0;
  std::optional<int64_t> evaluate_patience;
  Checkpoint checkpoint;
  Output output;
  Sample sample;
  std::vector<int64_t> trace_steps;
  // These files are applied to the members above in loading.
  std::string deepspeed;
  std::string accelerate;
  std::vector<ImportedKey> imported_keys;

  std::string path;  // This is the path of the config file, if there is one.
  // Each key that was given has an origin, unless it was given as `auto` or
  // null.
  std::map<std::string, Origin, std::less<>> origins;
};

// Puts before an error the place where the first key that it names was given.
absl::Status WithKeyOrigin(const Config& config, const absl::Status& status);

// Returns a message for each setting that was given and has no effect.
// Resolving `auto` values can add some.
std::vector<std::string> Warnings(const Config& config);

// Returns lines that say what became of each imported key.
std::vector<std::string> DescribeImports(const Config& config);

// Returns a file that loads as the same config, from any folder.
std::string ToYaml(const Config& config);

// Returns such a file with only the keys that were set, here or by an import.
// It leaves out what the command line said of where this one run writes and
// stops.
std::string ToNativeYaml(const Config& config);

// Returns each key's value as YAML.
std::map<std::string, std::string> Settings(const Config& config);

}  // namespace shardwright

#endif  // SHARDWRIGHT_APP_CONFIG_CONFIG_H_
