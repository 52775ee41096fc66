#ifndef SHARDWRIGHT_APP_GENERATE_GENERATOR_H_
#define SHARDWRIGHT_APP_GENERATE_GENERATOR_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/app/generate/choice.h"
#include "shardwright/engine/generation/options.h"
#include "shardwright/engine/weight_source.h"

namespace shardwright::generate {

class Scorer;

// How to continue a text, and how far.
struct Settings {
  Choice choice;
  int64_t max_new_tokens = 64;
  // A limit on the prompt and the new tokens together. A text gets one new
  // token in any case.
  std::optional<int64_t> max_length;
  // A text ends with the first of these that is chosen.
  Tokens stop_tokens;
  // Only ids below this are chosen. A padded table has rows beyond its
  // tokenizer's, which stand for no text.
  std::optional<int64_t> vocabulary;
};

// Continues texts with a language model, on one device. The weights and a KV
// cache stay there between calls. One thread at a time may use it.
class Generator {
 public:
  // Sees each token as it is chosen, with the index of its prompt. An error
  // ends the call, which returns it.
  using Listener = std::function<absl::Status(size_t prompt, int32_t token)>;

  // Compiles, allocates all memory, and loads the weights. A network that
  // cannot use a cache runs without one, with a warning. Without a cache the
  // first two arguments are kept, and must last as long as the generator.
  static absl::StatusOr<Generator> Compile(const NetworkFactory& build,
                                           const WeightSource& weights,
                                           const GeneratorOptions& options);

  Generator(Generator&& other) noexcept;
  Generator& operator=(Generator&& other) noexcept;
  ~Generator();

  // Returns the new tokens of each prompt, with its stop token if one came.
  // There may be any number of prompts, of any lengths from 1: `batch` of them
  // advance together, and the next takes the place of one that ends. Of a text
  // that is longer than the context, the model sees the latest tokens, and must
  // read them all again for each new one.
  //
  // The cache outlasts the call. A prompt that begins like an earlier text, as
  // a conversation's next turn does, is read only from where they differ.
  absl::StatusOr<std::vector<Tokens>> Generate(
      std::span<const Tokens> prompts, const Settings& settings,
      const Listener& listener = nullptr);

  // Returns the scores of the token after `text`, for a choice of one's own.
  absl::StatusOr<std::vector<float>> Score(std::span<const int32_t> text);

  // How many tokens have gone through the network so far.
  int64_t tokens_read() const;
  const GeneratorOptions& options() const { return options_; }

 private:
  struct Running;

  Generator(std::unique_ptr<Scorer> scorer, const GeneratorOptions& options);

  // Chooses a text's next token from its scores, and says whether it has ended.
  static absl::StatusOr<bool> Advance(Running& text, std::span<float> scores,
                                      const Settings& settings);
  std::span<const int32_t> Visible(std::span<const int32_t> text) const;

  std::unique_ptr<Scorer> scorer_;
  GeneratorOptions options_;
};

}  // namespace shardwright::generate

#endif  // SHARDWRIGHT_APP_GENERATE_GENERATOR_H_
