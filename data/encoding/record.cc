#include "shardwright/data/encoding/record.h"

namespace shardwright::data {

std::vector<Record> Record::Sides() const {
  if (!is_pair()) return {*this};
  return {{{ids.begin(), ids.begin() + rejected},
           {labels.begin(), labels.begin() + rejected}},
          {{ids.begin() + rejected, ids.end()},
           {labels.begin() + rejected, labels.end()}}};
}

}  // namespace shardwright::data
