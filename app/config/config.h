// A run's settings, from a YAML file and "dotted.key=value" overrides.
// docs/config.md describes the keys.

#ifndef SHARDWRIGHT_APP_CONFIG_CONFIG_H_
#define SHARDWRIGHT_APP_CONFIG_CONFIG_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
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

  struct Model {
    std::string from;
    std::vector<hf::ConfigField> config;
    std::vector<std::string> freeze;
  };
  // At most one of the two is set.
  struct Validation {
    std::vector<std::string> files;
    std::optional<double> fraction;
  };
  struct Data {
    std::vector<std::string> train;
    Validation validation;
    std::optional<std::string> tokenizer;  // kBytes, or a path.
    std::optional<bool> append_eos;
    std::optional<int64_t> sequence_length;
    bool shuffle = true;
    // Not keys: whoever opens the files clears these if there is no text, or
    // no place for an end-of-text token.
    bool has_text = true;
    bool ends_texts = true;

    // `auto` starts from this, and grows to fit the samples of JSONL.
    int64_t length() const { return sequence_length.value_or(256); }
  };
  struct Checkpoint {
    std::optional<int64_t> every;
    std::optional<double> minutes;
    int64_t keep = 2;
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
    bool on_command_line = false;  // On the command line.
  };
  // What became of a key of a DeepSpeed or accelerate config. One that is
  // refused fails the loading.
  struct ImportedKey {
    std::string file;
    std::string key;
    std::string
        setting;  // The key of ours that it stands for, if it is applied.
    std::string reason;  // If it has no effect; otherwise a remark, or empty.
  };

  Model model;
  Data data;
  EngineOptions engine;
  // Whoever opens the data turns it into engine.steps.
  std::optional<double> epochs;
  std::optional<int64_t> stop_after;
  int64_t evaluate_every = 0;
  Checkpoint checkpoint;
  Output output;
  Sample sample;
  std::vector<int64_t> trace_steps;
  // These files are applied to the members above in loading.
  std::string deepspeed;
  std::string accelerate;
  std::vector<ImportedKey> imported_keys;

  std::string path;  // Of the file itself.
  // Of each key that was given, unless as `auto` or null.
  std::map<std::string, Origin, std::less<>> origins;
};

// Puts before an error the place where the first key that it names was given.
absl::Status WithKeyOrigin(const Config& config, const absl::Status& status);

// A message for each setting that was given and has no effect. Resolving `auto`
// values can add some.
std::vector<std::string> Warnings(const Config& config);

// Lines that give the fate of each imported key.
std::vector<std::string> DescribeImports(const Config& config);

// A file that loads as the same config, from any folder.
std::string ToYaml(const Config& config);

// The same with only the keys that were set, here or by an import. It leaves
// out what the command line said of where this one run writes and stops.
std::string ToNativeYaml(const Config& config);

// Each key's value, as that file has it.
std::map<std::string, std::string> Settings(const Config& config);

}  // namespace shardwright

#endif  // SHARDWRIGHT_APP_CONFIG_CONFIG_H_
