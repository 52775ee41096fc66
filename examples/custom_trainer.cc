// The whole `shardwright` command, with one more model family and one more
// optimizer for its configs to name.
//
//   ./bazelw run //examples:custom_trainer -- train CONFIG
//
// examples/custom_trainer.yaml is such a config.

#include <cstdint>
#include <iostream>
#include <memory>

#include "shardwright/shardwright.h"

namespace {

namespace sw = shardwright;

// Predicts each token from the one before it.
class Bigram : public sw::nn::LanguageModel {
 public:
  Bigram(int64_t vocabulary, int64_t width, int64_t length, sw::nn::Row row)
      : LanguageModel(length, row),
        embedding_(this, "embedding", vocabulary, width),
        head_(this, "head", width, vocabulary) {}

 protected:
  Decoded Decode(sw::Tensor tokens, sw::Tensor /*positions*/) const override {
    return {Tanh(embedding_(tokens))};
  }
  sw::Tensor Head(sw::Tensor states) const override { return head_(states); }

 private:
  sw::nn::Embedding embedding_;
  sw::nn::Linear head_;
};

std::unique_ptr<sw::nn::LanguageModel> BuildBigram(sw::ModelFields& fields,
                                                   int64_t length,
                                                   sw::nn::Row row) {
  return std::make_unique<Bigram>(fields.Size("vocab_size", 256),
                                  fields.Size("width", 32), length, row);
}

void RmsProp(const sw::nn::OptimizerOptions& options,
             sw::nn::ParameterUpdate& p) {
  sw::Tensor& mean_square = p.slots[0];
  mean_square = (0.99 * mean_square) + (0.01 * Square(p.gradient));
  p.weight =
      p.weight - (p.rate * p.gradient / (Sqrt(mean_square) + options.eps));
}

absl::Status Register() {
  SW_RETURN_IF_ERROR(sw::RegisterModelFamily({"bigram", BuildBigram}));
  return sw::nn::RegisterOptimizer({.name = "rmsprop",
                                    .slots = {"square_avg"},
                                    .keys = {"eps"},
                                    .rule = RmsProp});
}

}  // namespace

int main(int argc, char** argv) {
  if (const absl::Status status = Register(); !status.ok()) {
    std::cerr << "error: " << status.message() << '\n';
    return 1;
  }
  return sw::cli::Main(argc, argv);
}
