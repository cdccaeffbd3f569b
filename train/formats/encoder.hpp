// From the cells of an example to one of its features.
#pragma once

#include <memory>
#include <span>

#include "host/files/json.hpp"
#include "train/data/source.hpp"
#include "train/formats/front_builder.hpp"
#include "train/formats/omissions.hpp"

namespace opdock::train {

// What a reader lends to its encoders.
struct Parsing {
  Pass pass;
  NumberParser numbers;
  CellReader cells;
  // What is being encoded, for messages.
  int64_t line = 0;
  size_t input = 0;
  size_t cell = 0;
  Omissions omissions;

  bool is_first_pass() const { return pass == Pass::learn || pass == Pass::extend; }
  void omit(Omission kind) { omissions.add(kind, line, input); }
};

// Of the integers that may name a table's rows.
struct IdRange {
  int64_t least = 0;
  int64_t largest = 0;

  void add(int64_t id) { least = std::min(least, id), largest = std::max(largest, id); }
  // 0 if no table could hold them.
  int64_t rows() const { return least < 0 || largest >= INT32_MAX ? 0 : largest + 1; }
};

using Cells = std::span<const std::string_view>;

// It changes in the first passes alone, so later ones may share it between threads.
class Encoder {
 public:
  virtual ~Encoder() = default;

  // Adds to the column's current example.
  virtual void encode(Cells cells, Parsing& parsing, Column& column) = 0;
  // The same from the items of a list, if it takes those.
  virtual bool takes_lists() const { return false; }
  virtual void encode_items(Cells items, Parsing& parsing, Column& column) {
    encode(items, parsing, column);
  }
  // Adds the operator that does the same within a model.
  virtual void add_to(FrontBuilder& /*b*/) const {}
  // After the first passes.
  virtual void finish() {}
  // What is doubtful about the data, after the first passes.
  virtual std::vector<std::string> warnings() const { return {}; }
  virtual bool takes_empty_cells() const { return true; }
  // Without its name.
  virtual Feature feature() const = 0;
  virtual const Vocabulary* vocabulary() const { return nullptr; }
  // What the first passes have learned. Restoring takes their place.
  virtual host::Json saved() const { return {}; }
  virtual void restore(const host::JsonPath& /*json*/) {}
  // The same for an earlier model's, which the first passes then add to.
  virtual void inherit(const host::JsonPath& json) { restore(json); }
  // What stands for that in the data's checksum. Checkpoints hold it, so it must never change.
  virtual host::Json fingerprint() const { return saved(); }
};

// Each reads its own keys of a job's section, and adds them to `keys`.
using Keys = std::vector<std::string>;
std::unique_ptr<Encoder> dense_encoder(const host::JsonPath& json, Keys& keys);
std::unique_ptr<Encoder> category_encoder(const host::JsonPath& json, Keys& keys);
std::unique_ptr<Encoder> category_list_encoder(const host::JsonPath& json, Keys& keys);
std::unique_ptr<Encoder> id_list_encoder(const host::JsonPath& json, Keys& keys);
std::unique_ptr<Encoder> ngram_encoder(const host::JsonPath& json, Keys& keys);
// A `predicted` sequence gets boundaries around its tokens.
std::unique_ptr<Encoder> sequence_encoder(const host::JsonPath& json, Keys& keys,
                                          bool is_predicted);
// The cells are LIBSVM's index:value pairs.
std::unique_ptr<Encoder> pairs_encoder(const host::JsonPath& json, Keys& keys);
// For the tasks `classes` and `numbers`.
std::unique_ptr<Encoder> label_encoder(const host::JsonPath& json, Keys& keys, Task task);
// A cell's own bytes.
std::unique_ptr<Encoder> verbatim_encoder();

}  // namespace opdock::train
