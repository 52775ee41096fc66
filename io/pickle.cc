#include "shardwright/io/pickle.h"

#include <cstddef>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"

namespace shardwright::io {
namespace {

// The names are those of Python's pickletools.
enum class Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kInst = 'i',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8A,
  kShortBinUnicode = 0x8C,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
};

// The stack machine of a pickle. It keeps its first error, and then has None
// stand in for what is missing, so no instruction needs to check.
class Unpickler {
 public:
  using Check = std::function<absl::Status(std::string_view)>;

  Unpickler(ByteReader& bytes, const Check& check_global)
      : bytes_(bytes), check_global_(check_global) {}

  absl::StatusOr<Pickle> Read() && {
    while (status_.ok()) {
      const auto opcode = static_cast<Opcode>(bytes_.Unsigned(1));
      if (bytes_.overran()) Fail("it ends too soon");
      if (opcode == Opcode::kStop) break;
      if (!ReadScalar(opcode) && !ReadContainer(opcode) &&
          !ReadObject(opcode) && !ReadBookkeeping(opcode)) {
        Fail(absl::StrFormat("no file of tensors has the instruction 0x%02X",
                             static_cast<int>(opcode)));
      }
      if (budget_ < 0) Fail("it has too many values");
    }
    const PickleValue* root = &Pop();
    SW_RETURN_IF_ERROR(status_);
    return Pickle{std::move(values_), root};
  }

 private:
  using Kind = PickleValue::Kind;
  using Values = std::vector<const PickleValue*>;

  void Fail(std::string_view problem) {
    status_.Update(Invalid("its pickle cannot be read: ", problem));
  }

  void Push(PickleValue value) {
    budget_ -= 1 + std::ssize(value.items);
    stack_.push_back(&values_->emplace_back(std::move(value)));
  }

  // The values that lie above the last mark.
  size_t Available() const {
    return stack_.size() - (marks_.empty() ? 0 : marks_.back());
  }

  PickleValue& Top() {
    if (Available() == 0) {
      Fail("an instruction lacks its operand");
      Push({});
    }
    return *stack_.back();
  }

  PickleValue& Pop() {
    PickleValue& top = Top();
    stack_.pop_back();
    return top;
  }

  Values Pop(size_t count) {
    Values values(count);
    while (count > 0) values[--count] = &Pop();
    return values;
  }

  Values PopToMark() {
    Values values = Pop(Available());
    if (marks_.empty()) {
      Fail("an instruction lacks its mark");
    } else {
      marks_.pop_back();
    }
    return values;
  }

  const PickleValue& PopKind(Kind kind) {
    const PickleValue& value = Pop();
    if (value.kind != kind) Fail("an operand is of the wrong type");
    return value;
  }

  void PushInteger(uint64_t bytes, bool is_signed) {
    uint64_t bits = bytes_.Unsigned(bytes);
    if (is_signed && bytes > 0 && bytes < 8 && (bits >> ((8 * bytes) - 1)) != 0)
      bits |= ~uint64_t{0} << (8 * bytes);
    Push({.kind = Kind::kInteger, .integer = static_cast<int64_t>(bits)});
  }

  void PushBytes(Kind kind, uint64_t count) {
    Push({.kind = kind, .text = std::string(bytes_.Take(count))});
  }

  // Each of these four returns whether the instruction is one of its own.
  bool ReadScalar(Opcode opcode) {
    switch (opcode) {
      case Opcode::kNone:
        Push({});
        return true;
      case Opcode::kNewTrue:
      case Opcode::kNewFalse:
        Push({Kind::kInteger, opcode == Opcode::kNewTrue ? 1 : 0});
        return true;
      case Opcode::kBinInt1:
      case Opcode::kBinInt2:
        PushInteger(opcode == Opcode::kBinInt1 ? 1 : 2, /*is_signed=*/false);
        return true;
      case Opcode::kBinInt:
        PushInteger(4, /*is_signed=*/true);
        return true;
      case Opcode::kLong1:
        if (const uint64_t size = bytes_.Unsigned(1); size <= 8) {
          PushInteger(size, /*is_signed=*/true);
        } else {
          PushBytes(Kind::kNumber, size);
        }
        return true;
      case Opcode::kBinFloat:
        PushBytes(Kind::kNumber, 8);
        return true;
      case Opcode::kShortBinBytes:
      case Opcode::kShortBinString:
      case Opcode::kShortBinUnicode:
        PushBytes(Kind::kText, bytes_.Unsigned(1));
        return true;
      case Opcode::kBinBytes:
      case Opcode::kBinString:
      case Opcode::kBinUnicode:
        PushBytes(Kind::kText, bytes_.Unsigned(4));
        return true;
      default:
        return false;
    }
  }

  bool ReadContainer(Opcode opcode) {
    switch (opcode) {
      case Opcode::kEmptyTuple:
      case Opcode::kEmptyList:
        Push({Kind::kSequence});
        return true;
      case Opcode::kEmptyDict:
        Push({Kind::kDict});
        return true;
      case Opcode::kTuple:
        Push({.kind = Kind::kSequence, .items = PopToMark()});
        return true;
      case Opcode::kTuple1:
      case Opcode::kTuple2:
      case Opcode::kTuple3:
        Push({.kind = Kind::kSequence,
              .items = Pop(1 + static_cast<size_t>(opcode) -
                           static_cast<size_t>(Opcode::kTuple1))});
        return true;
      case Opcode::kAppend:
      case Opcode::kAppends:
        AddItems(opcode == Opcode::kAppend ? Pop(1) : PopToMark());
        return true;
      case Opcode::kSetItem:
      case Opcode::kSetItems:
        AddEntries(opcode == Opcode::kSetItem ? Pop(2) : PopToMark());
        return true;
      default:
        return false;
    }
  }

  void AddItems(const Values& items) {
    PickleValue& list = Top();
    if (list.kind != Kind::kSequence) Fail("it appends to what is no list");
    list.items.insert(list.items.end(), items.begin(), items.end());
  }

  void AddEntries(const Values& entries) {
    PickleValue& dict = Top();
    if ((dict.kind != Kind::kDict && dict.kind != Kind::kCall) ||
        entries.size() % 2 != 0) {
      Fail("it sets an item of what is no dict");
    }
    dict.entries.insert(dict.entries.end(), entries.begin(), entries.end());
  }

  void PushGlobal(std::string_view module, std::string_view name) {
    std::string text = absl::StrCat(module, ".", name);
    if (!bytes_.overran()) status_.Update(check_global_(text));
    Push({.kind = Kind::kGlobal, .text = std::move(text)});
  }

  bool ReadObject(Opcode opcode) {
    switch (opcode) {
      case Opcode::kGlobal:
      case Opcode::kInst: {
        const std::string_view module = bytes_.Line();
        PushGlobal(module, bytes_.Line());
        // INST is read only so far as to name what it would call.
        return opcode == Opcode::kGlobal;
      }
      case Opcode::kStackGlobal: {
        const PickleValue& name = PopKind(Kind::kText);
        PushGlobal(PopKind(Kind::kText).text, name.text);
        return true;
      }
      case Opcode::kReduce: {
        const PickleValue& arguments = PopKind(Kind::kSequence);
        Push({.kind = Kind::kCall,
              .text = PopKind(Kind::kGlobal).text,
              .items = arguments.items});
        return true;
      }
      case Opcode::kBinPersId:
        Push({.kind = Kind::kPersistent,
              .items = PopKind(Kind::kSequence).items});
        return true;
      case Opcode::kBuild:
        // The state would become an object's attributes, which nothing reads.
        Pop();
        return true;
      default:
        return false;
    }
  }

  bool ReadBookkeeping(Opcode opcode) {
    switch (opcode) {
      case Opcode::kProto:
      case Opcode::kFrame:
        bytes_.Take(opcode == Opcode::kProto ? 1 : 8);
        return true;
      case Opcode::kMark:
        marks_.push_back(stack_.size());
        return true;
      case Opcode::kBinPut:
      case Opcode::kLongBinPut:
        Memoize(bytes_.Unsigned(opcode == Opcode::kBinPut ? 1 : 4));
        return true;
      case Opcode::kMemoize:
        Memoize(memo_.size());
        return true;
      case Opcode::kBinGet:
      case Opcode::kLongBinGet:
        Recall(bytes_.Unsigned(opcode == Opcode::kBinGet ? 1 : 4));
        return true;
      default:
        return false;
    }
  }

  void Memoize(uint64_t index) {
    --budget_;
    memo_[index] = &Top();
  }

  void Recall(uint64_t index) {
    if (const auto found = memo_.find(index); found != memo_.end()) {
      stack_.push_back(found->second);
    } else {
      Fail("it refers to a value that it never stored");
    }
  }

  ByteReader& bytes_;
  const Check& check_global_;
  std::unique_ptr<std::deque<PickleValue>> values_ =
      std::make_unique<std::deque<PickleValue>>();
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, PickleValue*> memo_;
  // It bounds the memory, as two bytes can repeat a long tuple. A tensor takes
  // about 50.
  int64_t budget_ = 5'000'000;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Pickle> ReadPickle(
    ByteReader& bytes,
    const std::function<absl::Status(std::string_view)>& check_global) {
  return Unpickler(bytes, check_global).Read();
}

}  // namespace shardwright::io
