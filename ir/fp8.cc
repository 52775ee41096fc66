#include "shardwright/ir/fp8.h"

#include <array>
#include <string>

#include "shardwright/ir/type.h"

namespace shardwright::fp8 {
namespace {

// By Producer.
constexpr std::array kProducerNames = {"", "swiglu", "swiglu_grad"};

}  // namespace

CastForm CastForm::Of(const Attributes& attributes) {
  CastForm form;
  if (attributes.String("format") == Name(DType::kE5M2))
    form.format = DType::kE5M2;
  for (size_t i = 0; i < kProducerNames.size(); ++i) {
    if (attributes.String("producer") == kProducerNames[i])
      form.producer = static_cast<Producer>(i);
  }
  if (attributes.Find("straight") != nullptr) {
    form.straight = attributes.Bool("straight");
    form.transposed = attributes.Bool("transposed");
  }
  return form;
}

Attributes CastForm::ScaleAttributes() const {
  return {
      {"format", std::string(Name(format))},
      {"producer", std::string(kProducerNames[static_cast<int>(producer)])}};
}

Attributes CastForm::CastAttributes() const {
  Attributes attributes = ScaleAttributes();
  attributes.Set("straight", straight);
  attributes.Set("transposed", transposed);
  return attributes;
}

}  // namespace shardwright::fp8
