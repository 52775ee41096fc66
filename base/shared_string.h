#ifndef SHARDWRIGHT_BASE_SHARED_STRING_H_
#define SHARDWRIGHT_BASE_SHARED_STRING_H_

#include <string>

namespace shardwright {

// An interned string, which copies and compares as a pointer. Each distinct
// text is kept until the process ends, so it suits names and not data.
class SharedString {
 public:
  SharedString() = default;
  // NOLINTBEGIN(google-explicit-constructor): it stands in for std::string.
  SharedString(std::string text);
  SharedString(const char* text) : SharedString(std::string(text)) {}
  operator const std::string&() const { return str(); }
  // NOLINTEND(google-explicit-constructor)

  const std::string& str() const {
    static const auto* const empty = new std::string;
    return text_ == nullptr ? *empty : *text_;
  }
  bool empty() const { return text_ == nullptr; }

  friend bool operator==(const SharedString&, const SharedString&) = default;
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const SharedString& text) {
    sink.Append(text.str());
  }

 private:
  const std::string* text_ = nullptr;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_BASE_SHARED_STRING_H_
