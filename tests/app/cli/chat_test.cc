// Chats and mixtures, through the command.

#include <algorithm>
#include <filesystem>
#include <string>

#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

class ChatUser : public User {
 protected:
  ChatUser() {
    folder_.Write(
        "chat.jinja",
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content "
        "}}<|im_end|>{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}");
    std::string chats;
    std::string table = "Instruction;Output;id\r\n";
    for (int i = 0; i < 1500; ++i) {
      absl::StrAppend(
          &chats, R"({"messages": [{"role": "user", "content": "say )", i,
          R"("}, {"role": "assistant", "content": "it is\n)", i, "\"}]}\n");
      absl::StrAppend(&table, "say ", i, ";\"it is\n", i, "\";", i, "\r\n");
    }
    folder_.Write("chats.jsonl", chats);
    folder_.Write("chats.csv", table);
  }

  static Strings Chats(const Strings& more = {}) {
    return Strings{"data.train=chats.jsonl", "data.chat_template=chat.jinja",
                   "model.config.vocab_size=512",
                   "data.tokenizer=" +
                       std::filesystem::absolute(
                           "tests/data/tokenizer/fixture/smollm2.json")
                           .string(),
                   "data.sequence_length=40"} +
           more;
  }

  const Launch cached_{
      .environment = {{"SHARDWRIGHT_CACHE", folder_ / "cache"}}};
};

TEST_CASE_METHOD(ChatUser, "preview marks the targets, and reads no further") {
  folder_.Write("few.jsonl", R"({"instruction": "hi\u001b[2J", "output": "ho"})"
                             "\nbroken\n");
  const Outcome shown =
      Shardwright(Strings{"preview", "run.yaml", "--count", "1"} +
                  Chats({"data.train=few.jsonl"}));
  CheckEnded(shown, 0,
             {R"(Reading "instruction", "output" through the chat template)"});
  CHECK(
      shown.out.ends_with("<|im_start|>user\nhi\\x1b[2J<|im_end|><|im_start|>"
                          "assistant\n⟦ho<|im_end|>⟧\n"));
  CheckEnded(Shardwright(Strings{"preview", "run.yaml", "--json"} +
                         Chats({"data.train=few.jsonl"})),
             2, {"few.jsonl:2"});

  folder_.Write("plain.jsonl", R"({"prompt": "ab", "completion": "cde"})");
  CHECK(
      Result({"preview", "run.yaml", "data.train=plain.jsonl",
              "data.sequence_length=3"}) ==
      nlohmann::json::parse(
          R"({"input_ids": [97, 98, 99, 100], "labels": [-100, -100, 99, 100]})"));
  CHECK(Result({"preview", "run.yaml", "data.sequence_length=2", "--count",
                "1"})["labels"] == nlohmann::json{'t', 'h', 'e'});
  CHECK_FALSE(std::filesystem::exists(folder_ / "out"));
}

TEST_CASE_METHOD(ChatUser,
                 "chats train alike from any form, and the export can chat") {
  CheckEnded(Train(Chats(), cached_), 0);
  CheckEnded(
      Train(Chats({"data.train=chats.csv", "output.dir=table"}), cached_), 0,
      {R"(leaving out "id")"});
  CHECK(Metric("loss") == Metric("loss", "table"));
  CHECK(folder_.Read("out/model/chat_template.jinja") ==
        folder_.Read("chat.jinja"));
  const nlohmann::json tokenizer =
      nlohmann::json::parse(folder_.Read("out/model/tokenizer.json"));
  const nlohmann::json ends = nlohmann::json::parse(
      folder_.Read("out/model/config.json"))["eos_token_id"];
  int stops = 0;
  for (const nlohmann::json& token : tokenizer["added_tokens"]) {
    if (token["content"] == "<|im_end|>")
      stops +=
          static_cast<int>(std::count(ends.begin(), ends.end(), token["id"]));
  }
  CHECK(stops == 1);
}

TEST_CASE_METHOD(ChatUser, "a mixture resumes exactly, from the cache") {
  const Strings mixture =
      Chats({"data.train=[{files: chats.jsonl, weight: 3}, {files: text.txt, "
             "weight: 1}]",
             "data.validation=0.1", "batch.global=64"});
  CheckEnded(Train(mixture + Strings{"output.dir=whole"}, cached_), 0,
             {"Mixing chats.jsonl: 75% of the samples"});
  CHECK(Metric("validation_sources", "whole").back().size() == 2);
  CheckEnded(Train(mixture + Strings{"stop_after=2"}, cached_), 0);
  CheckEnded(Train(mixture + Strings{"data.train=[{files: chats.jsonl, weight: "
                                     "1}, {files: text.txt, weight: 1}]"},
                   cached_),
             2, {"data.train was"});
  CheckEnded(Train(mixture, cached_), 0, {"Resuming after step 2"});
  CHECK(Metric("loss") == Metric("loss", "whole"));
  CHECK((folder_.Read("out/model/model.safetensors") ==
         folder_.Read("whole/model/model.safetensors")));
}

TEST_CASE_METHOD(ChatUser,
                 "a template's date stays that of the run's first day") {
  folder_.Write("chat.jinja",
                "{{ strftime_now('%d %b') }}" + folder_.Read("chat.jinja"));
  // These two zones are never on the same day.
  CheckEnded(Train(Chats({"stop_after=2"}),
                   {.environment = {{"TZ", "Fixed/UTC-12:00:00"}}}),
             0);
  const Launch next_day{.environment = {{"TZ", "Fixed/UTC+12:00:00"}}};
  CheckEnded(Train(Chats(), next_day), 0, {"Resuming after step 2"});
  CheckEnded(Train(Chats({"output.dir=later"}), next_day), 0);
  CHECK(Metric("loss") != Metric("loss", "later"));
}

TEST_CASE_METHOD(ChatUser,
                 "chats that cannot be read are refused with the remedy") {
  CheckEnded(Train(Chats({"data.chat_template=auto"})), 2,
             {"chats.jsonl:1", "set data.chat_template"});
  CheckEnded(Train(Chats({"data.columns={system: persona}"})), 2,
             {"'persona', and no row has that column"});
  CHECK_FALSE(std::filesystem::exists(folder_ / "out"));
}

}  // namespace

}  // namespace shardwright::testing
