#include "shardwright/app/trainer/sample.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "shardwright/app/report/plan_json.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/signals.h"
#include "shardwright/app/trainer/text_model.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"

namespace shardwright::trainer {
namespace {

using generate::Tokens;

// The first token's time is that of reading the prompt.
class TokenTimer {
 public:
  void Tick() {
    last_ = Clock::now();
    if (tokens_++ == 0) first_ = last_;
  }

  // `read` counts the tokens that went through the model.
  std::string Describe(int64_t read) const {
    const int64_t later = tokens_ - 1;
    std::string line =
        absl::StrFormat("Read %s in %.3f s", Plural(read - later, "token"),
                        In(first_ - start_));
    if (later > 0) {
      absl::StrAppendFormat(&line, ", then generated %d at %.1f tokens/s",
                            later,
                            static_cast<double>(later) / In(last_ - first_));
    }
    return line;
  }

 private:
  using Clock = std::chrono::steady_clock;

  static double In(std::chrono::duration<double> time) { return time.count(); }

  Clock::time_point start_ = Clock::now();
  Clock::time_point first_, last_;
  int64_t tokens_ = 0;
};

class Sampler {
 public:
  Sampler(const SampleRequest& request, generate::TextModel model,
          generate::Settings settings)
      : request_(request),
        model_(std::move(model)),
        settings_(std::move(settings)) {
    if (request.system) messages_.push_back({"system", *request.system});
  }

  absl::Status Continue(const std::string& prompt) {
    if (request_.chat) messages_.push_back({"user", prompt});
    SW_ASSIGN_OR_RETURN(const Tokens ids, request_.chat
                                              ? model_.EncodeChat(messages_)
                                              : model_.Encode(prompt));
    SW_RETURN_IF_ERROR(model_.CheckFits(ids));
    const int64_t context =
        ContextFor(std::ssize(ids) + settings_.max_new_tokens);
    SW_RETURN_IF_ERROR(CheckContext(ids, context));
    SW_ASSIGN_OR_RETURN(generate::Generator generator, Compile(context));
    SW_ASSIGN_OR_RETURN(const Tokens added,
                        Complete(generator, ids, request_.chat ? "" : prompt));
    if (IsCutOff(added) && std::ssize(added) < settings_.max_new_tokens) {
      Note(
          "max_length in generation_config.json cut the text off; "
          "--max-tokens lifts that limit");
    }
    return absl::OkStatus();
  }

  absl::Status Converse() {
    constexpr int64_t kContext = 4096;
    const bool is_typed = isatty(STDIN_FILENO) != 0;
    SW_ASSIGN_OR_RETURN(generate::Generator generator,
                        Compile(ContextFor(kContext)));
    if (is_typed) Log("Type a message and Enter, or Ctrl-D to end.");
    for (std::string line;;) {
      if (is_typed) std::cerr << "> " << std::flush;
      if (!std::getline(std::cin, line)) break;
      if (line.ends_with('\r')) line.pop_back();
      if (absl::StripAsciiWhitespace(line).empty()) continue;
      const absl::StatusOr<Tokens> ids =
          AddTurn(line, generator.options().context);
      // One bad line does not cost someone at a terminal the conversation.
      if (!ids.ok() && is_typed) {
        Warn(ids.status().message());
        continue;
      }
      SW_RETURN_IF_ERROR(ids.status());
      SW_RETURN_IF_ERROR(Answer(generator, *ids));
    }
    if (is_typed) Log("");
    return absl::OkStatus();
  }

 private:
  bool IsCutOff(const Tokens& text) const {
    return std::ranges::count(settings_.stop_tokens, text.back()) == 0;
  }

  int64_t ContextFor(int64_t wanted) const {
    return request_.context.value_or(
        std::min(wanted, model_.positions().value_or(wanted)));
  }

  static absl::Status CheckContext(const Tokens& prompt, int64_t context) {
    if (std::ssize(prompt) <= context) return absl::OkStatus();
    return Invalid("the prompt has ", prompt.size(),
                   " tokens, and the context is ", context,
                   "; shorten it, or raise --context");
  }

  absl::StatusOr<generate::Generator> Compile(int64_t context) const {
    return model_.Compile({.context = context,
                           .device = request_.device,
                           .compute = request_.compute,
                           .cache = request_.cache});
  }

  // Adds a user's turn, and forgets the oldest exchanges until an answer has
  // room. An error changes nothing.
  absl::StatusOr<Tokens> AddTurn(const std::string& line, int64_t context) {
    const int64_t room =
        context - std::min(settings_.max_new_tokens, context / 2);
    const int64_t kept = request_.system ? 1 : 0;
    std::vector<generate::Message> messages = messages_;
    messages.push_back({"user", line});
    SW_ASSIGN_OR_RETURN(Tokens ids, model_.EncodeChat(messages));
    int64_t forgotten = 0;
    for (; std::ssize(ids) > room && std::ssize(messages) > kept + 1;
         ++forgotten) {
      messages.erase(messages.begin() + kept, messages.begin() + kept + 2);
      SW_ASSIGN_OR_RETURN(ids, model_.EncodeChat(messages));
    }
    SW_RETURN_IF_ERROR(CheckContext(ids, context));
    if (forgotten > 0) {
      Note(absl::StrCat("the conversation has outgrown its context of ",
                        context, " tokens, so the model forgets the oldest ",
                        Plural(forgotten, "exchange")));
    }
    messages_ = std::move(messages);
    return ids;
  }

  absl::Status Answer(generate::Generator& generator, const Tokens& ids) {
    // Past its context, the model would lose the start of the conversation.
    settings_.max_length = std::min(settings_.max_length.value_or(INT64_MAX),
                                    generator.options().context + 1);
    SW_ASSIGN_OR_RETURN(const Tokens answer, Complete(generator, ids, ""));
    if (IsCutOff(answer)) {
      Note(absl::StrCat("the answer was cut off after ",
                        Plural(std::ssize(answer), "token"),
                        "; --max-tokens and --context set the limits"));
    }
    messages_.push_back(
        {"assistant", model_.Decode(answer, settings_, /*begins_text=*/true)});
    ++settings_.choice.seed;  // The next answer has draws of its own.
    return absl::OkStatus();
  }

  // Prints `start`, and after it the text that follows `prompt`.
  absl::StatusOr<Tokens> Complete(generate::Generator& generator,
                                  const Tokens& prompt, std::string start) {
    const bool begins_text = start.empty();
    generate::TextStream stream = model_.Stream(begins_text);
    const int64_t read = generator.tokens_read();
    TokenTimer timer;
    const auto show = [&](size_t /*prompt*/, int32_t token) {
      timer.Tick();
      if (StopSignal() != 0) return Stopped(StopSignal());
      if (request_.as_json) return absl::OkStatus();
      return Print(std::exchange(start, "") +
                   stream.Add(model_.BytesOf(token, settings_)));
    };
    SW_ASSIGN_OR_RETURN(std::vector<Tokens> results,
                        generator.Generate({&prompt, 1}, settings_, show));
    Tokens& added = results.front();
    SW_RETURN_IF_ERROR(Print(request_.as_json
                                 ? AsJson(prompt, added, begins_text)
                                 : stream.Finish() + "\n"));
    if (request_.timing) Log(timer.Describe(generator.tokens_read() - read));
    return std::move(added);
  }

  // A conversation has one line for each answer.
  std::string AsJson(const Tokens& prompt, const Tokens& added,
                     bool begins_text) const {
    const nlohmann::ordered_json json = {
        {"completion", model_.Decode(added, settings_, begins_text)},
        {"prompt_ids", prompt},
        {"completion_ids", added}};
    return request_.prompt ? report::JsonText(json) : json.dump() + "\n";
  }

  const SampleRequest& request_;
  generate::TextModel model_;
  generate::Settings settings_;
  std::vector<generate::Message> messages_;
};

}  // namespace

absl::Status Sample(const SampleRequest& request) {
  SW_ASSIGN_OR_RETURN(
      const generate::TextModel model,
      generate::TextModel::Open(request.model, request.tokenizer));
  for (const std::string& warning : model.warnings()) Warn(warning);
  generate::Settings settings = model.TextSettings(request.settings);
  if (request.chat || !request.prompt) {
    SW_ASSIGN_OR_RETURN(settings, model.ChatSettings(request.settings));
  }
  Sampler sampler(request, model, std::move(settings));
  return request.prompt ? sampler.Continue(*request.prompt)
                        : sampler.Converse();
}

}  // namespace shardwright::trainer
