// What the readers of cells share: they hand them to their format's encoders.
#pragma once

#include "train/formats/format.hpp"

namespace opdock::train {

class EncodingReader : public Reader {
 public:
  // The format must outlive the reader.
  EncodingReader(Format& format, Pass pass, NumberParser numbers)
      : format_(format), parsing_{pass, std::move(numbers)} {
    parsing_.cells.version = format.version;
  }

  bool skip() final {
    is_skipping_ = true;
    const bool is_example = read(skipped_);
    is_skipping_ = false;
    return is_example;
  }

 protected:
  const Format& format() const { return format_; }
  Parsing& parsing() { return parsing_; }
  const Parsing& parsing() const { return parsing_; }
  bool is_predicting() const { return parsing_.pass == Pass::predict; }
  bool reads_labels() const { return format_.label != nullptr && !is_predicting(); }

  // With `are_items`, the cells are those of one list.
  void encode_feature(size_t input, Cells cells, Examples& examples, bool are_items = false) {
    if (is_skipping_) return;
    Encoder& encoder = *format_.inputs[input].encoder;
    Column& column = examples.features[input];
    parsing_.input = input;
    parsing_.cell = 0;
    are_items ? encoder.encode_items(cells, parsing_, column)
              : encoder.encode(cells, parsing_, column);
    column.end_example();
  }

  // If the format has weights, the last cell is the example's.
  void encode_label(Cells cells, Examples& examples) {
    if (is_skipping_) return;
    const size_t labels = cells.size() - (format_.has_weights ? 1 : 0);
    parsing_.cell = 0;
    format_.label->encode(cells.first(labels), parsing_, examples.labels);
    if (format_.has_weights) {
      parsing_.cell = labels;
      const float weight = parsing_.numbers.read<float>(cells.back()).value_or(-1);
      if (weight < 0) fail(excerpt(cells.back()), " is no weight, which is a number from 0 on");
      examples.labels.add(weight);
    }
    examples.labels.end_example();
  }

 private:
  Format& format_;
  Parsing parsing_;
  bool is_skipping_ = false;
  Examples skipped_;
};

}  // namespace opdock::train
