// Reading and packing pairs, and keeping their reference's scores.

#include "shardwright/nn/pairs.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/app/trainer/reference_scores.h"
#include "shardwright/data/datasets.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/readers/mutator.h"

namespace shardwright::data {
namespace {

using nn::PairRow;
using testing::CheckRefused;
using testing::Must;
using testing::Scratch;
using Tokens = std::vector<int32_t>;

// The tokens are bytes, and a turn is its role's letter, its text and a stop.
Encoding Chatting(const ColumnNames& columns = {}) {
  Encoding encoding{.vocab_size = 256, .end_token = '$', .columns = columns};
  encoding.chat = Must(chat::Encoder::Create(
      {{"chat_template.jinja",
        "{% for m in messages %}{{ m.role[0] | upper }}{{ m.content }}."
        "{% endfor %}{% if add_generation_prompt %}A{% endif %}"}},
      "model", text::Tokenizer::Bytes(), {}));
  return encoding;
}

absl::StatusOr<Datasets> Open(std::string_view content,
                              const Encoding& encoding = Chatting(),
                              std::string_view file = "a.jsonl") {
  const Scratch dir;
  return OpenDatasets({.train = {dir.Write(file, content)}, .cut = {16}},
                      encoding);
}

// Returns the first sample as "prompt[chosen] prompt[rejected]".
std::string Show(const absl::StatusOr<Datasets>& datasets) {
  const Sample sample = Must(Must(datasets).train.sources()[0].Read(0));
  std::string text;
  for (int64_t i = 0; i < std::ssize(sample.tokens); ++i) {
    const bool starts = i == 0 || i == sample.rejected;
    if (starts && i > 0) text += "] ";
    if (starts || sample.targets[i - 1] < 0) {
      text += static_cast<char>(sample.tokens[i]);
      if (sample.targets[i] >= 0) text += '[';
    }
    if (sample.targets[i] >= 0) text += static_cast<char>(sample.targets[i]);
  }
  return text + "]";
}

const Tokens& Integers(const Batch& batch, std::string_view name) {
  return std::get<Tokens>(batch.at(std::string(name)));
}

constexpr std::string_view kWholeChats =
    R"({"prompt": "q", "messages": [{"role": "user", "content": "unused"}], )"
    R"("chosen": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "y"}], )"
    R"("rejected": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "no"}]})";

TEST_CASE("each form of pair gives its prompt and its two answers") {
  CHECK(Show(Open(R"({"prompt": "q:", "chosen": "y", "rejected": ""})")) ==
        "q:[y$] q:[$]");
  CHECK(Show(Open(R"({"chosen": "it is", "rejected": "it was"})")) ==
        "it[ is$] it[ was$]");
  CHECK(Show(Open(R"({"chosen": "café", "rejected": "cafè"})")) ==
        "caf[é$] caf[è$]");
  CHECK(Show(Open(R"({"chosen": "abc", "rejected": "abcd"})")) ==
        "ab[c$] ab[cd$]");
  for (
      const std::string_view row : std::vector<std::string_view>{
          kWholeChats,
          R"({"instruction": "q", "chosen": "y", "rejected": "no"})",
          R"({"prompt": [{"role": "user", "content": "q"}], "chosen": "y", "rejected": "no"})",
          R"({"prompt": "q", "chosen": [{"role": "assistant", "content": "y"}], "rejected": "no"})",
          R"({"conversations": [{"from": "human", "value": "q"}], "chosen": {"from": "gpt", "value": "y"}, "rejected": {"from": "gpt", "value": "no"}})"}) {
    CAPTURE(row);
    CHECK(Show(Open(row)) == "Uq.A[y.] Uq.A[no.]");
  }
  CHECK(Show(Open("System,Question,Good,Bad\ns,q,y,no\n",
                  Chatting({{"instruction", "question"},
                            {"chosen", "good"},
                            {"rejected", "bad"}}),
                  "a.csv")) == "Ss.Uq.A[y.] Ss.Uq.A[no.]");
}

TEST_CASE("data.columns can ask for the chosen side alone") {
  CHECK(Show(Open(R"({"prompt": "q:", "chosen": "y", "rejected": "no"})",
                  Chatting({{"completion", "chosen"}}))) == "q:[y$]");
  CHECK(!Must(Open(kWholeChats, Chatting({{"messages", "chosen"}})))
             .train.has_pairs());
}

TEST_CASE("a bad pair is refused by its row") {
  const std::string good = R"({"prompt": "q", "chosen": "y", "rejected": "n"})";
  const auto refused = [&](std::string_view row, std::string_view reason) {
    CAPTURE(row);
    CheckRefused(Open(absl::StrCat(good, "\n", row)).status(),
                 {"a.jsonl:2", reason});
  };
  refused(R"({"prompt": "q", "chosen": "y"})", "lacks its rejected side");
  refused(R"({"chosen": null, "rejected": "n"})", "lacks its chosen side");
  refused(R"({"chosen": "y", "rejected": []})", "that one is empty");
  refused(R"({"text": "abc"})", "lacks chosen and rejected");
  refused(R"({"prompt": "q", "chosen": 1, "rejected": "n"})", "be a string");
  refused(R"({"question": "q", "chosen": "y", "rejected": "n"})", "no prompt");
  refused(
      R"({"chosen": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "y"}], )"
      R"("rejected": [{"role": "user", "content": "b"}, {"role": "assistant", "content": "n"}]})",
      "answer no one prompt");

  const Scratch dir;
  CheckRefused(
      OpenDatasets({.train = {dir.Write("a.jsonl", good)},
                    .validation = {dir.Write("b.jsonl", R"({"text": "abc"})")}},
                   Chatting())
          .status(),
      {"a.jsonl holds preference pairs", "b.jsonl does not"});
}

TEST_CASE("a pair whose prompt fills the length gets no slot") {
  const Datasets datasets = Must(Open(
      R"({"prompt": "a prompt that is too long", "chosen": "y", "rejected": "n"})"
      "\n"
      R"({"prompt": "q", "chosen": "an answer that is too long", "rejected": "n"})"));
  const Counts counts = datasets.train.counts();
  CHECK(counts.idle == 1);
  CHECK(counts.truncated == 2);
  CHECK(counts.targets == 16 + 2);
  const Tokens slots = Integers(
      Must(datasets.train.Read(std::vector<int64_t>{0, 1})), PairRow::kPairs);
  CHECK(slots[0] == 1);
  CHECK(std::ranges::count(slots, -1) == PairRow::kSlots - 1);
}

nn::Pair PairOf(int32_t token, int chosen, int rejected) {
  return {{Tokens(chosen, token), Tokens(chosen, token)},
          {Tokens(rejected, token + 1), Tokens(rejected, token + 1)}};
}

TEST_CASE("both sides of a pair lie in one row") {
  const Batch batch = Must(nn::PackPairs(
      std::vector{PairOf(10, 1, 1), PairOf(20, 3, 2), PairOf(30, 2, 2)}, 4));
  CHECK(Integers(batch, "tokens") ==
        Tokens{20, 20, 20, 10, 21, 21, 11, 0, 30, 30, 31, 31, 0, 0, 0, 0});
  CHECK(Integers(batch, "positions") ==
        Tokens{0, 1, 2, 0, 0, 1, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0});
  CHECK(Integers(batch, "sides") ==
        Tokens{0, 0, 0, 1, 64, 64, 65, -1, 0, 0, 64, 64, -1, -1, -1, -1});
  const Tokens& slots = Integers(batch, "pairs");
  CHECK(Tokens{slots[0], slots[1], slots[2], slots[64]} == Tokens{1, 0, -1, 2});

  const std::vector many(PairRow::kSlots + 1, PairOf(1, 1, 1));
  CHECK(Integers(Must(nn::PackPairs(many, 512)), "pairs").size() ==
        2 * PairRow::kSlots);
  CheckRefused(nn::PackPairs(std::vector{PairOf(1, 1, 5)}, 4).status(),
               {"pair 0 has 5 tokens", "at most 4"});
}

TEST_CASE("scores follow their pair into any batch, and survive damage") {
  const nn::Pair first = PairOf(10, 4, 3);
  const nn::Pair second = PairOf(20, 2, 4);
  std::vector<float> scores(4 * PairRow::kSlots);
  std::iota(scores.begin(), scores.end(), 1.0F);
  const std::string records = trainer::ReferenceScores().Add(
      Must(nn::PackPairs(std::vector{first, second}, 4)), scores);

  testing::Mutator mutator(1);
  for (int i = 0; i < 300; ++i) {
    trainer::ReferenceScores loaded;
    loaded.Load(i == 0 ? records : mutator.Mutate(records));
    Batch batch = Must(nn::PackPairs(std::vector{second}, 16));
    REQUIRE((i > 0 || loaded.Covers(batch)));
    REQUIRE(loaded.Complete(batch).ok() == loaded.Covers(batch));
    if (!loaded.Covers(batch)) continue;
    const auto& column = std::get<std::vector<float>>(batch.at("reference"));
    CHECK(column[0] == 129);
    CHECK(column[PairRow::kSlots] == 193);
  }
}

TEST_CASE("a mutated pair is read or refused") {
  const Encoding encoding = Chatting();
  testing::Mutator mutator(2);
  int read = 0;
  for (int i = 0; i < 600; ++i) {
    const std::string row = mutator.Mutate(std::string(
        i % 2 == 0 ? kWholeChats
                   : R"({"chosen": "le café", "rejected": "le cafè"})"));
    CAPTURE(row);
    const absl::StatusOr<Datasets> datasets = Open(row, encoding);
    REQUIRE((datasets.ok() || absl::IsInvalidArgument(datasets.status())));
    if (!datasets.ok()) continue;
    Must(datasets->train.Read(std::vector<int64_t>{0}));
    ++read;
  }
  CHECK(read > 10);
}

}  // namespace
}  // namespace shardwright::data
