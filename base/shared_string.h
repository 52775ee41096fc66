#ifndef SHARDWRIGHT_BASE_SHARED_STRING_H_
#define SHARDWRIGHT_BASE_SHARED_STRING_H_

#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace shardwright {

// An immutable string whose copies share one allocation.
class SharedString {
 public:
  SharedString() = default;
  // NOLINTBEGIN(google-explicit-constructor): it stands in for std::string.
  SharedString(std::string text)
      : text_(text.empty()
                  ? nullptr
                  : std::make_shared<const std::string>(std::move(text))) {}
  SharedString(const char* text) : SharedString(std::string(text)) {}
  operator const std::string&() const { return str(); }
  // NOLINTEND(google-explicit-constructor)

  const std::string& str() const {
    static const auto* const empty = new std::string;
    return text_ == nullptr ? *empty : *text_;
  }
  bool empty() const { return text_ == nullptr; }

  friend bool operator==(const SharedString& a, const SharedString& b) {
    return a.text_ == b.text_ || a.str() == b.str();
  }
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const SharedString& text) {
    sink.Append(text.str());
  }

 private:
  std::shared_ptr<const std::string> text_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_BASE_SHARED_STRING_H_
